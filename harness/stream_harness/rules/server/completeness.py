"""Says when a capture does not show that a stream was whole."""

from collections.abc import Iterable, Iterator

from stream_harness.model.verdict import Observation, Remark, Violation
from stream_harness.protocols.base import Passage, Surface
from stream_harness.rules.exchange import Exchange
from stream_harness.wire.sse import Block

# A run's last events may follow its terminal one, so that is looked for among this many.
_TERMINAL_REACH = 50
_DONE = Block(b"data: [DONE]\n\n", b"[DONE]")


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


def excusing_done(
    found: Iterable[Observation], surface: Surface, passage: Passage, last: Exchange
) -> Iterator[Observation]:
    """`[DONE]` is not JSON, so a whole answer that was saved as JSON Lines has to lack it."""
    for observation in found:
        stops_early = isinstance(observation, Violation) and observation.symptom == "stops-early"
        if stops_early and _is_whole_dump(surface, passage, last):
            yield Remark("The answer is whole. JSON Lines cannot hold `[DONE]`, so none was due.")
        else:
            yield observation


def _is_whole_dump(surface: Surface, passage: Passage, last: Exchange) -> bool:
    # The other captures that lose the framing keep their request, and `[DONE]` too.
    is_json_lines = "framing" in last.missing and not passage.request.method
    done = surface.decode(_DONE)
    ends_with_done = done is not None and surface.is_terminal(done)
    return is_json_lines and ends_with_done and surface.is_whole(passage.events)


def _why_not_judged(surface: Surface) -> str:
    if surface.known_by_url:
        return (
            "No profile knows this stream's protocol, so its completeness was not judged: half an "
            "answer would pass. `init` drafts a profile, and `--profile` takes it."
        )
    return "Nothing shows where this stream should end, so its completeness was not judged."
