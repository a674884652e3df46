"""The bytes at a fault, with their line ends made visible."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from stream_harness.report.columns import Column
from stream_harness.report.differences import Piece, differences
from stream_harness.report.lanes import Lane, ending_of, is_cut
from stream_harness.report.scene import Scene
from stream_harness.report.timeline import Timeline
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import plural
from stream_harness.wire.sse import Block

# Ends a WebSocket message's line. No UTF-8 text holds it, and it is not shown.
_MESSAGE_END = b"\xff\n"
_LINE_END = re.compile(rb"(\r\n|\r|\xff?\n)")
_LONG_LINE = 320
_LINE_EDGE = 80
_CONTEXT_LINES = 5


@dataclass
class Excerpt:
    """`mark` names what happened between `before` and `after`."""

    title: str
    before: bytes = b""
    mark: str = ""
    after: bytes = b""
    after_kind: str = ""
    ending: str = ""
    # `after`, with the words marked in which it differs from the excerpt beside it.
    marked: list[Piece] | None = None

    @property
    def pieces_before(self) -> list[Piece]:
        return pieces(b"".join(self.before.splitlines(keepends=True)[-_CONTEXT_LINES:]))

    @property
    def pieces_after(self) -> list[Piece]:
        if self.marked:
            return self.marked
        return pieces(b"".join(self.after.splitlines(keepends=True)[:_CONTEXT_LINES]))


def pieces(data: bytes) -> list[Piece]:
    """The middle of a long line is left out, so `data` must already be redacted."""
    found = []
    for at, part in enumerate(_LINE_END.split(data)):
        text = part.decode(errors="backslashreplace").replace("\ufeff", "\\ufeff")
        if at % 2:
            found.append(("" if part == _MESSAGE_END else text, "eol"))
        elif len(text) > _LONG_LINE:
            skipped = len(text[_LINE_EDGE:-_LINE_EDGE].encode())
            found += [(text[:_LINE_EDGE], ""), (f"{skipped:,} bytes", "skip")]
            found.append((text[-_LINE_EDGE:], ""))
        elif text:
            found.append((text, ""))
    return found


def excerpts_of(scene: Scene, timeline: Timeline) -> list[Excerpt]:
    lanes = [lane for lane in timeline.lanes if lane.stream]
    at = next(at for at, lane in enumerate(lanes) if lane.stream is scene.accused)
    # A reconnect is accused of what it did about the fault on a connection before it.
    # A break says more than a legal reframing does.
    for lane in sorted(lanes[at::-1], key=_is_unbroken):
        if lane.stream and (found := list(_at_faults(scene, lane.name, lane.stream))):
            if scene.evidence.call or not timeline.focus:
                return found
            return _at_focus(scene, timeline, lanes[at]) or found
    return _at_focus(scene, timeline, lanes[at])


def _is_unbroken(lane: Lane) -> bool:
    assert lane.stream
    return lane.stream.accepted and not is_cut(lane.stream)


def _chunks(scene: Scene, stream: Exchange, side: str) -> list[bytes]:
    return [
        chunk.binary or chunk.text.encode()
        for chunk in scene.chunks.get(stream.request.conn, ())
        if chunk.side in ("both", side)
    ]


def _on_socket(stream: Exchange) -> bool:
    return bool(stream.surface and stream.surface.transport == "websocket" and stream.accepted)


def _body(scene: Scene, stream: Exchange, side: str) -> bytes:
    end = _MESSAGE_END if _on_socket(stream) else b""
    return b"".join(chunk + end for chunk in _chunks(scene, stream, side))


def _at_faults(scene: Scene, name: str, stream: Exchange) -> Iterator[Excerpt]:
    sent, delivered = _body(scene, stream, "sent"), _body(scene, stream, "delivered")
    if stream.response and not stream.accepted:
        head = [f"HTTP {stream.response.status}"]
        head += [f"{key}: {value}" for key, value in stream.response.headers.items()]
        for title, data in (("answer", "\r\n".join(head).encode()), ("body", delivered)):
            if data:
                yield Excerpt(f"{name}: the {title}", after=data)
        return
    same = _common_length(sent, delivered)
    ending = ending_of(stream) if is_cut(stream) else ""
    if ending and not _on_socket(stream):
        ending += f" after {plural(len(delivered), 'byte')}"
    if same < len(delivered) or (same < len(sent) and not ending):
        yield Excerpt(f"{name}: the server sent", sent[:same], "differs", sent[same:])
        got = Excerpt(f"{name}: the client got", delivered[:same], "differs", delivered[same:])
        if len(got.after.splitlines()) <= _CONTEXT_LINES:
            got.ending, ending = ending, ""
        yield got
    if ending:
        rest = sent[same:] if same == len(delivered) else b""
        title = f"{name}: where it ended" + (", and what never came" if rest else "")
        yield Excerpt(title, delivered, ending, rest, "undelivered")


def _common_length(one: bytes, other: bytes) -> int:
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect_left(lengths, True, key=lambda length: one[:length] != other[:length])


def _raw_events(scene: Scene, stream: Exchange) -> list[bytes]:
    """The bytes of each event in `stream.delivered.events`."""
    assert stream.surface
    chunks = _chunks(scene, stream, "delivered")
    if stream.surface.transport in ("sse", "ndjson"):
        parser = stream.format.parser()
        blocks = parser.feed(b"".join(chunks)) + parser.finish()
    elif _on_socket(stream):
        blocks = [Block(message + _MESSAGE_END, message) for message in chunks]
    else:
        body = b"".join(chunks)
        blocks = [Block(body, body)]
    return [block.raw for block in blocks if stream.surface.decode(block)]


def _at_focus(scene: Scene, timeline: Timeline, accused: Lane) -> list[Excerpt]:
    """Two events that the finding sets side by side, or else one beside the witness's copy."""
    if not timeline.focus:
        return []
    first = timeline.focus[0]
    places = [at for at, column in enumerate(accused.arrivals) if column in timeline.focus]
    if len(places) == 2:
        raw = _raw_events(scene, scene.accused)
        return _contrasted(
            [Excerpt(f"{accused.name}: event {at + 1:,}", after=raw[at]) for at in places]
        )
    witness = [lane for lane in timeline.lanes[:1] if lane.stream is scene.witness]
    found = (_at_column(scene, lane, first) for lane in dict.fromkeys([*witness, accused]))
    return _contrasted(list(filter(None, found)))


def _contrasted(excerpts: list[Excerpt]) -> list[Excerpt]:
    if len(excerpts) != 2 or any(excerpt.mark for excerpt in excerpts):
        return excerpts
    texts = [
        excerpt.after.replace(_MESSAGE_END, b"").decode(errors="replace") for excerpt in excerpts
    ]
    for excerpt, parts in zip(excerpts, differences(*texts), strict=True):
        excerpt.marked = [
            piece
            for words, kind in parts
            for piece in ([(words, kind)] if kind else pieces(words.encode()))
        ]
    return excerpts


def _at_column(scene: Scene, lane: Lane, column: Column) -> Excerpt | None:
    assert lane.stream
    raw = _raw_events(scene, lane.stream)
    if column in lane.arrivals:
        at = lane.arrivals.index(column)
        return Excerpt(f"{lane.name}: event {at + 1:,}", after=raw[at])
    if lane.cells.get(column) != "lost":
        return None
    at = sum(arrival.rank < column.rank for arrival in lane.arrivals)
    before, after = b"".join(raw[:at][-1:]), b"".join(raw[at : at + 1])
    return Excerpt(f"{lane.name}: the same place", before, "missing here", after)
