"""The relays that send a body, or a WebSocket, through its faults."""

from functools import partial

from stream_harness.faults.actions import Action, Close, Send
from stream_harness.faults.aiming import RequestFaults
from stream_harness.faults.base import Trigger
from stream_harness.faults.pipeline import Pipeline
from stream_harness.proxy.relays import QueuedRelay
from stream_harness.proxy.sender import ResponseSender
from stream_harness.wire.inflate import InflateError, Inflater
from stream_harness.wire.websocket import CLOSE, FrameError, Packet, PacketParser, encode_frame


class _PipelineRelay(QueuedRelay):
    def __init__(self, sender: ResponseSender, pipeline: Pipeline) -> None:
        super().__init__(sender)
        self._pipeline = pipeline
        self._finished = False
        self._heard = sender.loop.time()
        self._watched: set[Trigger] = set()
        self._idlers: list[tuple[Trigger, float]] = []

    def attach(self, triggers: list[Trigger]) -> None:
        self._outbox.put(self._pipeline.attach(triggers))
        self._idlers = [
            (trigger, seconds)
            for trigger in self._pipeline.triggers
            if (seconds := trigger.fault.idle_seconds)
        ]
        self._hear()

    def _hear(self) -> None:
        """The upstream is not idle now."""
        self._heard = self._sender.loop.time()
        self._watch()

    def _watch(self) -> None:
        for trigger, seconds in self._idlers:
            if trigger not in self._watched:
                self._watched.add(trigger)
                self._sender.later(seconds, partial(self._check_idle, trigger, seconds))

    def _check_idle(self, trigger: Trigger, seconds: float) -> None:
        if self._finished or self._stopped:
            return
        wait = seconds if self._outbox.busy else self._heard + seconds - self._sender.loop.time()
        if wait > 0:
            self._sender.later(wait, partial(self._check_idle, trigger, seconds))
            return
        self._watched.discard(trigger)
        if frames := trigger.fault.on_idle(trigger):
            self._outbox.put(self._pipeline.insert(frames, trigger))
            self._watch()
            self._sender.resume()

    def _finish(self, *last: Action, complete: bool) -> None:
        self._finished = True
        self._outbox.put(self._pipeline.finish(complete=complete))
        self._outbox.put(last)


class FaultedRelay(_PipelineRelay):
    """Sends an HTTP body through its faults, decompressed."""

    def __init__(self, sender: ResponseSender, pipeline: Pipeline, codings: list[str]) -> None:
        super().__init__(sender, pipeline)
        self._inflater = Inflater(codings[0]) if codings else None
        self._close: Close | None = None

    def feed(self, data: bytes) -> None:
        if self._stopped:
            return
        if self._inflater:
            self._inflater.feed(data)
        else:
            self._take(data)
        self._sender.resume()

    def finish(self, close: Close) -> None:
        self._close = close
        self._sender.resume()

    def resume(self) -> None:
        self._outbox.pump()
        while not (self._finished or self._stopped or self._outbox.full):
            try:
                piece = self._inflater.read() if self._inflater else b""
            except InflateError as error:
                piece, self._close = b"", Close("fin", "server", detail=f"bad compression: {error}")
            if piece:
                self._take(piece)
            elif self._close:
                self._finish(self._close, complete=self._close.how == "eof")
            else:
                return
            self._outbox.pump()

    def _take(self, data: bytes) -> None:
        if self._idlers:
            self._hear()
        self._journal.sent(data)
        self._outbox.put(self._pipeline.feed(data), len(data))


class SocketRelay(_PipelineRelay):
    """Relays a WebSocket. With no fault its frames pass as they are."""

    def __init__(
        self, sender: ResponseSender, pipeline: Pipeline, plan: RequestFaults | None
    ) -> None:
        super().__init__(sender, pipeline)
        self._plan = plan
        self._from_server = PacketParser(from_client=False)
        self._from_client = PacketParser(from_client=True)
        triggers = plan.body_triggers("websocket") if plan else []
        self._faulted = bool(triggers or (plan and plan.awaits_command))
        self.attach(triggers)

    @property
    def partial(self) -> bool:
        return super().partial if self._faulted else self._from_server.inside_frame

    def feed(self, data: bytes) -> None:
        if self._finished or self._stopped:
            return
        self._hear()
        if not self._faulted:
            self._sender.client.write(data)
        try:
            for packet in self._from_server.feed(data):
                self._take(packet)
                if self._finished:
                    break
        except FrameError as error:
            self.finish(Close("error", "server", detail=f"malformed WebSocket frame: {error}"))
        self._sender.resume()

    def _take(self, packet: Packet) -> None:
        if packet.opcode >= CLOSE:
            frame = [Send(encode_frame(packet.opcode, packet.payload))] if self._faulted else []
            if packet.opcode == CLOSE:
                self._finish(*frame, Close("close", "server", packet.close_code), complete=True)
            else:
                self._outbox.put(frame)
        elif self._faulted:
            self._journal.sent_packet(packet)
            self._outbox.put(self._pipeline.feed_packet(packet), len(packet.payload))
        else:
            self._journal.message(packet, "both")

    def finish(self, close: Close) -> None:
        if not (self._finished or self._stopped):
            self._finish(close, complete=False)
            self._sender.resume()

    def from_client(self, data: bytes) -> None:
        try:
            for packet in self._from_client.feed(data):
                if packet.opcode == CLOSE:
                    self._journal.end("client", "close", packet.close_code)
                    self._sender.said_goodbye()
                elif packet.opcode < CLOSE:
                    self._journal.message(packet, "client")
                    self._command(packet.payload)
        except FrameError as error:
            self._sender.abandon("client", "error", f"malformed WebSocket frame: {error}")

    def _command(self, payload: bytes) -> None:
        if self._plan and self._plan.awaits_command and not (self._finished or self._stopped):
            self._plan.on_command(payload.decode(errors="replace"))
            self.attach(self._plan.body_triggers("websocket"))
            self._sender.resume()
