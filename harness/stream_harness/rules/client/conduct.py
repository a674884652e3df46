"""What a client does besides passing events on: what it logs, and what it leaves open."""

from collections.abc import Iterator

from stream_harness.model.trace import Seen
from stream_harness.model.verdict import Observation
from stream_harness.rules.client.application import ViewStory, views_of
from stream_harness.rules.client.naming import with_conditions
from stream_harness.rules.wording import accuse, shorten

LEFT_OPEN = "connection-left-open"
# A connection that is open so long after its call has ended has been left behind.
_LINGER_SECONDS = 1.5


def check_log(story: ViewStory) -> Iterator[Observation]:
    """For a call that finished with all its events."""
    streams = story.all_streams
    if not _was_untroubled(story) or not any(stream.arrivals for stream in streams):
        return
    # What is logged before the first byte, such as a notice of a beta, is not about the stream.
    began = min(stream.arrivals[0] for stream in streams if stream.arrivals)
    logged = [seen for seen in story.evidence.seen if seen.what == "warning" and seen.t > began]
    if logged:
        message = "The client logged an error or a warning on a stream that was legal and whole."
        symptom, seen = with_conditions(story, "error-logged"), shorten(str(logged[0].value))
        yield story.accuse("delivery", symptom, message, level="warning", seen=seen)


def _was_untroubled(story: ViewStory) -> bool:
    if story.unparsable or story.effects & {"lossy", "repeating", "cuts", "refuses"}:
        return False
    if any(chain.reconnects or chain.is_broken for chain in story.all_chains):
        return False
    for exchange in story.evidence.exchanges:
        if exchange.status >= 400 or exchange.delivered.refusals:
            return False
    events = (event for stream in story.streams for event in stream.delivered.events)
    return not any(map(story.surface.is_failure, events))


def check_connections_closed(story: ViewStory, last_word: Seen) -> Iterator[Observation]:
    """For a call that has ended or raised."""
    # How long views that are read together take to close is a race. Each is judged by itself.
    if len(views_of(story.call)) > 1:
        return
    for stream in story.all_streams:
        end = stream.end
        if end is None or end.how != "open" or not stream.accepted:
            continue
        if (open_for := story.evidence.running_time(last_word.t, end.t)) >= _LINGER_SECONDS:
            yield accuse(
                stream,
                "no-silent-end",
                LEFT_OPEN,
                "The call is over, but the client keeps its connection open.",
                "client",
                level="warning",
                seen=f"still open {open_for:.0f} s later",
            )
