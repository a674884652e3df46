"""Reads from a client's trace what a stand-in server must play: the events, and each connection."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from stream_harness.model.trace import Data, Record
from stream_harness.protocols.base import Event, Surface
from stream_harness.reproduction.rendering import NoScript
from stream_harness.rules.client.application import ViewStory
from stream_harness.rules.client.chains import ending, is_stalled
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.sameness import meaning
from stream_harness.wire.sse import Block

_ENDS = {"eof": "clean", "fin": "drop", "rst": "reset"}
_KEPT_HEADERS = ("content-type", "location", "content-location", "retry-after")
# So many events stay after the last that a fault touched.
_SPARE_EVENTS = 2
_FEWEST_EVENTS = 4
_LONG_DATA = 80
# A gap between two writes is a stall if it has this share of the stall's length.
_SHARE_OF_STALL = 0.8

# What the stand-in does with one request. The templates say what each key means.
Turn = dict[str, Any]


@dataclass(eq=False)
class Entry:
    """One event. Its `text` starts with whatever came before it that was no event."""

    event: Event
    text: bytes
    was_delivered: bool = False
    # The cursors that ask for this event next, and those that ask for the one after it.
    cursors_before: set[str] = field(default_factory=set)
    cursors_after: set[str] = field(default_factory=set)


@dataclass
class _Played:
    stream: Exchange
    entries: list[Entry]
    tail: bytes
    writes: list[Data]


def kept_headers(stream: Exchange) -> dict[str, str]:
    headers = stream.response.headers if stream.response else {}
    return {name: value for name, value in headers.items() if name in _KEPT_HEADERS}


class Playlist:
    def __init__(self, story: ViewStory, records: Sequence[Record]) -> None:
        self.story, self.surface = story, story.surface
        self._records = records
        sources = (source for source in story.evidence.sources if source.surface is self.surface)
        witness = next((source.witness for source in sources if source.witness), None)
        if witness is None:
            raise NoScript("the trace does not hold the whole stream")
        entries, _ = _entries_in(_writes_to(witness, records), witness, self.surface)
        self.entries = entries
        self._played = [self._follow(stream) for stream in story.streams]
        wanted = story.view.filter
        self._leave_out(
            {entry for entry in entries if not self.surface.matches(wanted, entry.event)}
        )

    def _follow(self, stream: Exchange) -> _Played:
        """Takes each event in the form in which the client first got it, faults included."""
        writes = _writes_to(stream, self._records)
        if not stream.accepted:
            return _Played(stream, [], bytes(stream.body), writes)
        delivered, tail = _entries_in(writes, stream, self.surface)
        position, played = self._resume_points().get(stream.upstream_cursor or "", 0), []
        for copy in delivered:
            entry = self._original_of(copy, position)
            if not entry.was_delivered:
                entry.event, entry.text, entry.was_delivered = copy.event, copy.text, True
            entry.cursors_before |= copy.cursors_before
            entry.cursors_after |= copy.cursors_after
            position = self.entries.index(entry) + 1
            played.append(entry)
        return _Played(stream, played, tail, writes)

    def _original_of(self, copy: Entry, position: int) -> Entry:
        wanted = copy.event.kind, meaning(copy.event)
        in_turn = self.entries[position:] + self.entries[:position]
        alike = [entry for entry in in_turn if (entry.event.kind, meaning(entry.event)) == wanted]
        same_key = [entry for entry in alike if entry.event.key == copy.event.key]
        if alike:
            return (same_key or alike)[0]
        if not self.surface.is_failure(copy.event):
            raise NoScript("a connection brought an event that is not in the uncut stream")
        # A fault made the run fail here.
        self.entries[position:] = [copy]
        return copy

    def _resume_points(self) -> dict[str, int]:
        points = {self.surface.start_cursor or "": 0}
        for position, entry in enumerate(self.entries):
            points |= dict.fromkeys(sorted(entry.cursors_before), position)
            points |= dict.fromkeys(sorted(entry.cursors_after), position + 1)
        return points

    @property
    def resume_points(self) -> dict[str, int]:
        """For each cursor, how many events it covers. HTTP drops the spaces around a header."""
        points = self._resume_points().items()
        return {cursor.strip(): position for cursor, position in points if cursor.strip()}

    def drop_spare_events(self, last_needed: int) -> None:
        """Leaves out what lies between the last event that matters and the stream's last."""
        needed = [_FEWEST_EVENTS, last_needed]
        for played in self._played:
            if played.entries and played.entries[-1] is not self.entries[-1]:
                needed.append(self.entries.index(played.entries[-1]))
            numbers = (fired.fault.get("event") for fired in played.stream.fired)
            reached = [played.entries[:number] for number in numbers if isinstance(number, int)]
            needed += [self.entries.index(entry) for entries in reached for entry in entries[-1:]]
            if any(fired.fault.get("times") for fired in played.stream.fired):
                return
        self._leave_out(set(self.entries[max(needed) + _SPARE_EVENTS : -1]))

    def _leave_out(self, spare: set[Entry]) -> None:
        self.entries = [entry for entry in self.entries if entry not in spare]
        for played in self._played:
            played.entries = [entry for entry in played.entries if entry not in spare]

    def shorten_data(self) -> None:
        """Numbers stand in for long data, in the events and in what a cut left of one."""
        for position, entry in enumerate(self.entries):
            old, new = entry.event.data, b'{"n": %d}' % (position + 1)
            is_last = self.surface.is_terminal(entry.event)
            if len(old) <= _LONG_DATA or old not in entry.text or is_last:
                continue
            entry.text = entry.text.replace(old, new)
            entry.event = replace(entry.event, data=new, content=new)
            for played in self._played:
                if self._position_after(played) == position:
                    played.tail = _shortened(played.tail, old, new)

    def _position_after(self, played: _Played) -> int:
        if played.entries:
            return self.entries.index(played.entries[-1]) + 1
        return self._resume_points().get(played.stream.upstream_cursor or "", 0)

    def turns(self) -> list[Turn]:
        """What happens to each request. The last turn serves all that come after it."""
        played = self._played
        times = [fired.fault.get("times") for each in played for fired in each.stream.fired]
        is_endless = "forever" in times
        if is_endless and len(played) > 2 and not ending(played[-1].stream):
            # We stopped the client during this one.
            played = played[:-1]
        turns = [self._turn(each) for each in played]
        if not is_endless:
            turns += [turns[-1]] * self._faults_left() + [{"end": self._usual_end}]
        runs = [(turn, len(list(same))) for turn, same in groupby(turns)]
        counted = [turn | {"times": count} if count > 1 else turn for turn, count in runs[:-1]]
        return [*counted, runs[-1][0]]

    def _faults_left(self) -> int:
        """How much more often the last connection's fault would have fired."""
        counts = Counter(fired.index for each in self._played for fired in each.stream.fired)
        left = [
            last.fault["times"] - counts[last.index]
            for last in self._played[-1].stream.fired
            if isinstance(last.fault.get("times"), int)
        ]
        return max(left, default=0)

    @property
    def _usual_end(self) -> str:
        return "silence" if self.surface.stays_open else "clean"

    def _turn(self, played: _Played) -> Turn:
        stream, turn = played.stream, Turn()
        if stream.response is None:
            return {"status": 0, "end": _ENDS.get(stream.end.how if stream.end else "", "drop")}
        if not stream.accepted:
            turn = {"status": stream.response.status, "headers": kept_headers(stream), "count": 0}
        elif "repeating" in stream.effects:
            turn["events"] = [self.entries.index(entry) for entry in played.entries]
        elif self._is_cut(stream):
            turn["count"] = len(played.entries)
        if played.tail and turn:
            turn["then"] = played.tail.decode("latin-1")
        usual_end = self._usual_end if stream.accepted else "clean"
        return turn | _pace_of(played) | {"end": _end_of(stream, usual_end)}

    def _is_cut(self, stream: Exchange) -> bool:
        return "cuts" in stream.effects or is_stalled(stream)


def recorded_turn(stream: Exchange, records: Sequence[Record]) -> Turn:
    """A response just as it was delivered, for a stream that nobody resumes."""
    writes = _writes_to(stream, records)
    turn = {
        "status": stream.response.status if stream.response else 0,
        "headers": kept_headers(stream),
        "body": _text_of(writes),
    }
    return turn | _pace_of(_Played(stream, [], b"", writes)) | {"end": _end_of(stream, "clean")}


def whole_turn(stream: Exchange, records: Sequence[Record]) -> Turn:
    """A sound response that its reader left, with the rest that it would have got."""
    assert stream.surface
    turn = recorded_turn(stream, records)
    sent = _text_of(_writes_to(stream, records, "sent"))
    has_its_end = any(map(stream.surface.is_terminal, stream.sent.events))
    if not (has_its_end and sent.startswith(turn["body"])):
        raise NoScript("the trace does not hold the rest of the stream that was left")
    return turn | {"body": sent}


def _writes_to(stream: Exchange, records: Sequence[Record], side: str = "delivered") -> list[Data]:
    conn, sides = stream.request.conn, (side, "both")
    return [
        each for each in records if type(each) is Data and each.conn == conn and each.side in sides
    ]


def _text_of(writes: list[Data]) -> str:
    return b"".join(write.data for write in writes).decode("latin-1")


def _end_of(stream: Exchange, usual_end: str) -> str:
    if is_stalled(stream):
        return "silence"
    if "cuts" in stream.effects and stream.end:
        return _ENDS.get(stream.end.how, "drop")
    return usual_end


def _pace_of(played: _Played) -> Turn:
    pace = Turn()
    if "splits" in played.stream.effects and played.writes:
        sizes = Counter(len(write.data) for write in played.writes)
        pace["chunk_size"] = sizes.most_common(1)[0][0]
    if pause := _pause_in(played):
        pace["pause"] = pause
    return pace


def _entries_in(
    writes: list[Data], stream: Exchange, surface: Surface
) -> tuple[list[Entry], bytes]:
    """The events of a body, and the bytes after the last of them."""
    body = b"".join(write.data for write in writes)
    if surface.transport == "json":
        blocks = [Block(body, body)] if stream.delivered.fingerprints else []
    else:
        parser = stream.format.parser()
        blocks = parser.feed(body) + (parser.finish() if ending(stream) != "drop" else [])
    entries, start, end, bare_ids = [], 0, 0, set[str]()
    for block in blocks:
        end = body.index(block.raw, end) + len(block.raw)
        if event := surface.decode(block):
            cursors = {event.cursor} if event.cursor else set()
            entries.append(Entry(event, body[start:end], False, bare_ids, cursors))
            start, bare_ids = end, set()
        elif block.id:
            bare_ids.add(block.id)
    return entries, body[start:]


def _shortened(tail: bytes, old: bytes, new: bytes) -> bytes:
    if old in tail:
        return tail.replace(old, new)
    start = next((at for at in range(len(tail)) if old.startswith(tail[at:])), len(tail))
    return tail[:start] + new[: min(len(tail) - start, len(new) // 2)]


def _pause_in(played: _Played) -> list[float]:
    """After how many bytes a stall that came to an end began, and its seconds."""
    stalls = [fired.seconds for fired in played.stream.fired if "stalls" in fired.effects]
    if not (stalls and stalls[0]) or is_stalled(played.stream):
        return []
    began = next(fired.t for fired in played.stream.fired if "stalls" in fired.effects)
    before = (write for write in played.writes if write.t - began < stalls[0] * _SHARE_OF_STALL)
    return [sum(len(write.data) for write in before), stalls[0]]
