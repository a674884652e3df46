"""Says when a capture does not show that a stream was whole."""

from collections.abc import Iterator

from stream_harness.model.verdict import Remark
from stream_harness.protocols.base import Passage, Surface
from stream_harness.rules.exchange import Exchange

# A run's last events may follow its terminal one, so that is looked for among this many.
_TERMINAL_REACH = 50


def check_completeness(surface: Surface, passage: Passage, last: Exchange) -> Iterator[Remark]:
    """`passage` is the last stretch that a reader got, and `last` its last connection."""
    end, request = last.end, passage.request
    if any(map(surface.is_terminal, reversed(passage.events[-_TERMINAL_REACH:]))):
        return
    if not surface.always_terminal:
        # A run whose protocol has no terminal event is ended by the end of its response.
        if not (passage.from_start and last.ended_cleanly):
            yield Remark(_why_not_judged(surface))
        return
    is_an_answer = not surface.stays_open and (passage.from_start or request.method != "GET")
    end_is_unknown = end is not None and end.is_unknown
    if is_an_answer and (last.ended_cleanly or end_is_unknown or not request.method):
        # The protocol's grammar tells of these.
        return
    if end is not None and end.how in ("fin", "rst") and end.by != "client":
        yield Remark(
            "A connection broke before its stream's terminal event, and the rest never came. "
            "Nothing shows whether the server or the network broke it."
        )
    else:
        yield Remark("A stream was left before its end, so its completeness was not judged.")


def _why_not_judged(surface: Surface) -> str:
    if surface.known_by_url:
        return (
            "No profile knows this stream's protocol, so its completeness was not judged: half an "
            "answer would pass. `init` drafts a profile, and `--profile` takes it."
        )
    return "Nothing shows where this stream should end, so its completeness was not judged."
