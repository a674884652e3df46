"""Carries out actions on a client's socket, in order and no faster than the client reads."""

from collections import deque
from collections.abc import Iterable, Iterator
from math import inf
from time import monotonic

from stream_harness.faults.actions import Action, Close, Fire, Send, Wait
from stream_harness.proxy.sender import ResponseSender
from stream_harness.wire.websocket import Packet

_MAX_QUEUED_BYTES = 256 << 10
# What an entry of the queue costs besides its bytes.
_ENTRY_BYTES = 256
_MAX_WRITE_BYTES = 64 << 10
_WRITES_A_TURN = 256
# Timers are no finer than this, so shorter waits are added up.
_TICK = 0.001


class Outbox:
    def __init__(self, sender: ResponseSender) -> None:
        self._sender = sender
        self._queue: deque[tuple[Iterator[Action], float, int]] = deque()
        self._size = 0
        self._waiting = False
        self._owed = 0.0
        self._wire: list[bytes] = []
        self._body: list[bytes] = []
        self._packets: list[Packet] = []
        # Whether the last write stopped inside a chunk or a frame.
        self.partial = False

    @property
    def busy(self) -> bool:
        return self._waiting or bool(self._queue)

    @property
    def full(self) -> bool:
        return self._size > _MAX_QUEUED_BYTES

    def put(self, actions: Iterable[Action], size: int = 0) -> None:
        """`size` is the number of the upstream's bytes that led to the actions."""
        self._queue.append((iter(actions), monotonic(), size + _ENTRY_BYTES))
        self._size += size + _ENTRY_BYTES

    def stop(self) -> None:
        self._queue.clear()

    def pump(self) -> None:
        queue, client = self._queue, self._sender.client
        while queue and not (self._waiting or client.blocked):
            actions, arrived, size = queue[0]
            if self._perform(actions, arrived):
                queue.popleft()
                self._size -= size
        self._flush()
        self._sender.journal.settle()

    def _perform(self, actions: Iterator[Action], arrived: float) -> bool:
        """Whether the actions are used up."""
        size = writes = 0
        for action in actions:
            if isinstance(action, Send):
                self._wire.append(action.wire)
                self._body.append(action.body)
                self.partial = action.partial
                if action.packet:
                    self._packets.append(action.packet)
                size += len(action.wire)
                if action.alone:
                    self._write()
                    writes += 1
                if size > _MAX_WRITE_BYTES or writes > _WRITES_A_TURN:
                    # Other connections get their turn.
                    self._sleep(0)
                    return False
            elif isinstance(action, Wait):
                if self._wait(action, arrived):
                    return False
            else:
                self._flush()
                if isinstance(action, Fire):
                    self._sender.journal.fired(action)
                elif isinstance(action, Close):
                    self._sender.close(action)
                    return False
        return True

    def _wait(self, wait: Wait, arrived: float) -> bool:
        if wait.since_arrival:
            seconds = arrived + wait.seconds - monotonic()
        else:
            seconds = self._owed + wait.seconds
            self._owed = seconds if seconds < _TICK else 0
        if seconds < _TICK:
            return False
        self._sleep(seconds)
        return True

    def _sleep(self, seconds: float) -> None:
        self._waiting = True
        if seconds != inf:
            self._sender.later(seconds, self._wake)

    def _wake(self) -> None:
        self._waiting = False
        self._sender.resume()

    def _write(self) -> None:
        if self._wire:
            self._sender.client.write(b"".join(self._wire))
            self._wire.clear()

    def _flush(self) -> None:
        self._write()
        journal = self._sender.journal
        body = b"".join(self._body)
        self._body.clear()
        if body:
            journal.delivered(body)
        for packet in self._packets:
            journal.delivered_packet(packet)
        self._packets.clear()
