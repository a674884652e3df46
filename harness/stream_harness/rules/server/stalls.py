"""Readers that lack the end of a stream, though nobody waited until it was surely lost."""

from collections.abc import Iterator

from stream_harness.model.verdict import Observation, Remark, Unsure
from stream_harness.protocols.base import Event
from stream_harness.rules.server.alignment import Alignment
from stream_harness.rules.server.history import History
from stream_harness.rules.wording import label

# A reader that left sooner than this after an event was due shows nothing about the server.
_DOUBTFUL_SECONDS = 2.0
_STALLED_SECONDS = 10.0


def check_stall(alignment: Alignment, history: History) -> Iterator[Observation]:
    stream = alignment.stream
    if stream.end is None or stream.fired or stream.sent.refusals or alignment.missing_tail:
        return
    heard = stream.sent.events[-1].t if stream.sent.events else stream.request.t
    if stream.end.t - heard < _DOUBTFUL_SECONDS or "tail" in stream.missing:
        return
    if (owed := _next_owed(alignment, history)) is None:
        return
    silence = stream.end.t - max(heard, owed.t)
    # A gate listens again to a silent reader, on a quiet machine. A capture is all there is.
    if silence >= _STALLED_SECONDS and not stream.reader and stream.is_timed:
        yield alignment.accuse(
            "resume-complete",
            "stalled",
            f"A connection got nothing for {silence:.0f} s, though another had got the next event.",
            "unknown",
            level="warning",
            expected=label(owed),
            seen="nothing more",
        )
    elif silence >= _DOUBTFUL_SECONDS:
        reason = (
            "a reader's stream went silent, and we stopped waiting before all its events had come"
        )
        yield Unsure(reason, "resume-complete", stream.reader)


def check_early_end(last: Alignment, history: History) -> Iterator[Observation]:
    """A server may close a connection early, but only a resume would show that nothing is lost."""
    stream = last.stream
    if not stream.ended_cleanly or stream.fired or stream.sent.refusals or last.missing_tail:
        return
    if not history.baseline.surface.resumes_after_end or not _next_owed(last, history):
        return
    if last.joined == "unknown":
        yield Remark(
            "The server ended a connection before the stream's end, and no resume followed."
        )
    else:
        reason = "the server ended a reader's stream early, and the reader did not resume"
        yield Unsure(reason, "resume-complete", stream.reader)


def _next_owed(alignment: Alignment, history: History) -> Event | None:
    baseline, surface = history.baseline, history.baseline.surface
    reached = [position for position, _ in alignment.paired]
    if alignment.anchor is not None:
        reached.append(alignment.anchor)
    if not reached or alignment.beyond:
        return None
    start = max(reached) + 1
    owed = zip(range(start, baseline.owed), baseline.events.since(start), strict=False)
    for position, event in owed:
        is_content = surface.shared or baseline.keys[position]
        if is_content and position not in history.never_replayed:
            if surface.matches(alignment.wanted, event):
                return event
    return None
