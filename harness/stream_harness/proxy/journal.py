"""The records of one exchange."""

from collections import deque
from typing import Literal

from stream_harness.faults.actions import Fire
from stream_harness.model.trace import Data, End, Ending, Fired, Message, Recorder
from stream_harness.wire.websocket import TEXT, Packet

Party = Literal["server", "client", "proxy"]


class Journal:
    """What was sent waits here until `settle`, so that it is recorded once if it is delivered."""

    def __init__(self, recorder: Recorder) -> None:
        self.conn = recorder.next_conn()
        self.add = recorder.add
        self.now = recorder.now
        self.ended = False
        self._sent = b""
        self._packets: deque[Packet] = deque()

    def sent(self, data: bytes) -> None:
        self._sent += data

    def delivered(self, data: bytes) -> None:
        if self._sent.startswith(data):
            self._sent = self._sent[len(data) :]
            self.add(Data.of(self.conn, self.now(), data))
        else:
            self.settle()
            self.add(Data.of(self.conn, self.now(), data, "delivered"))

    def sent_packet(self, packet: Packet) -> None:
        self._packets.append(packet)

    def delivered_packet(self, packet: Packet) -> None:
        if self._packets and self._packets[0] == packet:
            self.message(self._packets.popleft(), "both")
        else:
            self.settle()
            self.message(packet, "delivered")

    def message(self, packet: Packet, side: Literal["both", "sent", "delivered", "client"]) -> None:
        if self.ended:
            return
        content = Data(self.conn, 0, "", packet.payload)
        if packet.opcode == TEXT:
            content = Data.of(self.conn, 0, packet.payload)
        self.add(Message(self.conn, self.now(), content.text, content.binary, side))

    def settle(self) -> None:
        if self._sent:
            sent, self._sent = self._sent, b""
            self.add(Data.of(self.conn, self.now(), sent, "sent"))
        while self._packets:
            self.message(self._packets.popleft(), "sent")

    def fired(self, fire: Fire) -> None:
        if not self.ended:
            fire.confirm()
            what = fire.index, fire.spec, fire.detail, fire.effects, fire.seconds
            self.add(Fired(self.conn, self.now(), *what))

    def end(self, by: Party, how: Ending, code: int | None = None, detail: str = "") -> None:
        """Only the first ending counts."""
        if not self.ended:
            self.settle()
            self.ended = True
            self.add(End(self.conn, self.now(), by, how, code, detail))
