"""Redacts response bodies, whose chunks may split a secret anywhere."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate, chain
from typing import Protocol

from stream_harness.model.trace import Data, End, Message, Record, Request, Response
from stream_harness.protocols.registry import Profiles
from stream_harness.traces.refusals import Refusals
from stream_harness.traces.relevance import Bystanders, without_path
from stream_harness.traces.secrets import LONGEST, Span
from stream_harness.traces.stream_names import StreamNames

_RECORD_BYTES = 256
_BLOCK_ENDS = ("\r\n\r\n", "\n\n")
# Room for the longest secret and its label.
_CONTEXT = LONGEST + 512


class SecretHider(Protocol):
    """What batches need of a Redactor."""

    profiles: Profiles
    stream_names: StreamNames

    def learn(self, record: Record) -> None: ...

    def whole(self, record: Record) -> Record: ...

    def spans(self, data: bytes, cut: bool = False) -> list[Span]: ...

    def filled(self, data: bytes, spans: list[Span], cut: bool = False) -> bytes: ...


class BatchRedactor:
    """Redacts one trace a batch behind, so that it sees both sides of every chunk edge."""

    def __init__(self, redactor: SecretHider) -> None:
        self._redactor = redactor
        self._bystanders = Bystanders(redactor.profiles)
        self._refusals = Refusals(redactor.whole)
        # Those that the last batch showed to be unrelated. A slow one's request is already out.
        self.unrelated: set[int] = set()
        self._held: list[Record] = []
        # What was last sent and delivered, on connections that stopped inside an event.
        self._before: dict[int, tuple[bytes, bytes]] = {}

    def swap(self, batch: list[Record]) -> list[Record]:
        """Takes the next batch, and gives back the one before it, redacted."""
        others = [record for record in batch if type(record) is not Data]
        awaited = self._redactor.stream_names.awaited
        if others or awaited:
            for record in batch:
                if type(record) is not Data or record.conn in awaited:
                    self._redactor.learn(record)
        batch = self._refusals.without_echoes(batch, others)
        records, self._held = self._held, self._bystanders.without_bodies(batch, others)
        earlier, self.unrelated = self.unrelated, self._bystanders.take_unrelated()
        unrelated = earlier | self.unrelated
        whole_events: dict[int, str] = {}
        split: dict[int, list[tuple[int, Data]]] = {}
        ended = []
        before = self._before
        for place, record in enumerate(records):
            if type(record) is not Data:
                records[place] = hidden = self._redactor.whole(record)
                if isinstance(hidden, Request | Response) and hidden.conn in unrelated:
                    records[place] = without_path(hidden)
                if type(record) is End:
                    ended.append(record.conn)
            elif record.text.endswith(_BLOCK_ENDS) and record.conn not in before:
                whole_events[place] = record.text
            else:
                before.setdefault(record.conn, (b"", b""))
                split.setdefault(record.conn, []).append((place, record))
        # Whole events need no context, so those of all connections are searched at once.
        if self._redactor.spans("".join(whole_events.values()).encode()):
            pieces = [(place, text.encode()) for place, text in whole_events.items()]
            self._hide(records, pieces, b"", b"", cut=False)
        if split:
            self._hide_split(records, split)
        for conn in ended:
            before.pop(conn, None)
        return records

    def _hide_split(self, records: list[Record], split: dict[int, list[tuple[int, Data]]]) -> None:
        ahead: dict[int, list[Data]] = {conn: [] for conn in split}
        for record in self._held:
            if type(record) is Data and record.conn in ahead:
                ahead[record.conn].append(record)
        for conn, chunks in split.items():
            tails, done = [], None
            contents = [(place, data.data, data.side) for place, data in chunks]
            for other, before in zip(("delivered", "sent"), self._before.pop(conn), strict=True):
                pieces = [(place, piece) for place, piece, side in contents if side != other]
                after = b"".join(_enough(data.data for data in ahead[conn] if data.side != other))
                # Without a fault, both sides are the same bytes.
                if (stretch := (pieces, before, after[:_CONTEXT])) != done:
                    self._hide(records, *stretch, cut=True)
                done = stretch
                last = _enough(chain((piece for _, piece in reversed(pieces)), [before]))
                tail = b"".join(last[::-1])[-_CONTEXT:]
                tails.append(tail.rpartition(b"\r\n\r\n")[2].rpartition(b"\n\n")[2])
            if any(tails):
                self._before[conn] = tails[0], tails[1]

    def _hide(
        self,
        records: list[Record],
        pieces: list[tuple[int, bytes]],
        before: bytes,
        after: bytes,
        cut: bool,
    ) -> None:
        data = b"".join([before, *[piece for _, piece in pieces], after])
        if not pieces or not (spans := self._redactor.spans(data, cut)):
            return
        filled = self._redactor.filled(data, spans, cut)
        edges = list(accumulate((len(piece) for _, piece in pieces), initial=len(before)))
        touched = {
            index
            for start, end in spans
            for index in range(
                max(0, bisect_right(edges, start) - 1), min(len(pieces), bisect_right(edges, end))
            )
        }
        for index in touched:
            place, original = pieces[index]
            record = records[place]
            assert isinstance(record, Data)
            hidden = filled[edges[index] : edges[index + 1]]
            if record.data != original:
                # Both sides share this chunk, and what either of them hid stays hidden.
                both = zip(original, record.data, hidden, strict=True)
                hidden = bytes(first if first != old else second for old, first, second in both)
            records[place] = Data.of(record.conn, record.t, hidden, record.side)


def _enough(pieces: Iterable[bytes]) -> list[bytes]:
    """As many of the pieces as make a context."""
    taken, size = [], 0
    for piece in pieces:
        taken.append(piece)
        if (size := size + len(piece)) >= _CONTEXT:
            break
    return taken


def weight(record: Record) -> int:
    """About how much memory a record holds, to bound a batch."""
    if type(record) is Data or type(record) is Message:
        return _RECORD_BYTES + len(record.text or record.binary)
    return _RECORD_BYTES + (len(record.body or "") if type(record) is Request else 0)
