"""The plot of a client's waits, and the map of a sweep's failing bytes."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from stream_harness.report.differences import Piece
from stream_harness.report.excerpts import pieces
from stream_harness.report.lanes import ending_of
from stream_harness.report.scene import Scene
from stream_harness.rules.client.chains import chains_in
from stream_harness.rules.client.retries import streaks
from stream_harness.rules.client.waits import lengths_of, reports_waits, speed_of
from stream_harness.wire.retry_after import retry_after

_BARS = 16
_HEIGHT = 90
# Stands where a finding's id would.
_NOT_JUDGED = ""

# The first and last byte after which a cut shows a finding, and its id.
_Range = tuple[int, int, str]


@dataclass
class RetryWait:
    seconds: float
    after: str
    # What Retry-After asked for.
    asked: int


@dataclass
class Waits:
    bars: list[RetryWait]
    count: int
    # The driver ran the client's clock this many times as fast.
    speed: float

    @property
    def longest(self) -> float:
        return max(max(bar.seconds, bar.asked) for bar in self.bars)

    def height(self, seconds: float) -> int:
        """In pixels. Waits of a few milliseconds are not stretched to fill the plot."""
        return max(2, round(_HEIGHT * seconds / max(0.5, self.longest)))


def waits_of(scene: Scene) -> Waits | None:
    """The longest run of failed attempts on the accused subscription, if it is worth a plot."""
    evidence = scene.evidence
    chains = [chain for chain in chains_in(evidence) if scene.accused in chain.streams]
    found = (streak for chain in chains for streak in streaks(evidence, chain))
    longest = max(found, key=len, default=[])
    lengths, _ = lengths_of(evidence, [wait for _, wait in longest])
    bars = []
    for (stream, _), seconds in zip(longest[:_BARS], lengths, strict=False):
        asked = retry_after(stream.response.headers) if stream.response else None
        bars.append(RetryWait(seconds, ending_of(stream), round(asked or 0)))
    if not evidence.header.timed or (len(bars) < 2 and not any(bar.asked for bar in bars)):
        return None
    return Waits(bars, len(longest), 1 if reports_waits(evidence) else speed_of(evidence))


@dataclass
class ByteRange:
    """Bytes at each of which a cut shows the same `findings`."""

    start: int
    end: int
    findings: list[str]
    pieces: list[Piece]
    is_unjudged: bool


@dataclass
class Track:
    """The endings that fail at just the same bytes share one map."""

    endings: list[str]
    stretches: list[ByteRange]

    @property
    def failing(self) -> int:
        return sum(part.end - part.start + 1 for part in self.stretches if part.findings)

    @property
    def unjudged(self) -> bool:
        return any(part.is_unjudged for part in self.stretches)


@dataclass
class Sweep:
    api_call: str
    size: int
    tracks: list[Track]
    # For each finding, the places in an event where a cut shows it.
    places: dict[str, list[str]]
    unjudged: int


def sweep_of(sweep: dict[str, Any]) -> Sweep:
    data = sweep["text"].encode("latin-1", errors="replace")
    unjudged = sweep.get("unjudged", ())
    alike: dict[tuple[_Range, ...], list[str]] = defaultdict(list)
    for how in sweep["endings"]:
        failing = (found for found in sweep["ranges"] if found["how"] == how)
        ranges = [(found["start"], found["end"], found["finding"]) for found in failing]
        ranges += [(offset, offset, _NOT_JUDGED) for ending, offset in unjudged if ending == how]
        alike[tuple(sorted(ranges))].append(how)
    places: dict[str, dict[str, None]] = defaultdict(dict)
    for found in sweep["ranges"]:
        places[found["finding"]][found["place"]] = None
    tracks = [Track(endings, _stretches(data, ranges)) for ranges, endings in alike.items()]
    named = {id: list(at) for id, at in places.items()}
    return Sweep(sweep["way"], len(data), tracks, named, len(unjudged))


def _stretches(data: bytes, ranges: tuple[_Range, ...]) -> list[ByteRange]:
    """A cut after N bytes is drawn on the Nth byte, the last that the client got."""
    at_cut: list[set[str]] = [set() for _ in range(len(data) + 1)]
    for start, end, finding in ranges:
        for findings in at_cut[start : end + 1]:
            findings.add(finding)
    stretches, start = [], 0
    for findings, run in groupby(at_cut):
        end = start + len(list(run)) - 1
        shown = [("start", "skip")] if start == 0 and findings else []
        shown += pieces(data[max(0, start - 1) : end])
        # A stretch can end between CR and LF, which are still one line end.
        if end and data[end - 1 : end + 1] == b"\r\n":
            shown[-1] = ("\r", "eol joined")
        is_unjudged = _NOT_JUDGED in findings
        stretches.append(
            ByteRange(start, end, sorted(findings - {_NOT_JUDGED}), shown, is_unjudged)
        )
        start = end + 1
    return stretches
