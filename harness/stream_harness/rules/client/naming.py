"""Names a misreading for what the client tripped on, so that each parsing bug has its own id."""

from collections import Counter
from collections.abc import Iterable, Iterator

from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.model.trace import Fired
from stream_harness.protocols.base import Event
from stream_harness.rules.client.application import ViewStory
from stream_harness.rules.client.chains import stall_seconds
from stream_harness.rules.exchange import Exchange

# A stall that is shorter than this only parts two reads.
_SPLIT_SECONDS = 1
# Where the chunks happen to fall decides which of these a misreading shows as.
_MISREADINGS = ("made-up", "raised")
_CALLING_CONDITIONS = ("delay", "pause", "respond")
# These end a line for Python's `splitlines` or a JavaScript pattern, but not in an event stream.
_FALSE_LINE_ENDS = frozenset("\u2028\u2029\x85\x0b\x0c\x1c\x1d\x1e")


def with_conditions(story: ViewStory, symptom: str) -> str:
    """The symptom, then `@` and all that set this case apart from the plainest one."""
    arguments = story.call.arguments
    conditions = {
        *framing_of(story.streams),
        *_of_the_event(story),
        *arguments.get("conditions", ()),
    }
    if conditions and symptom in _MISREADINGS:
        symptom = "misread"
    conditions.update(name for name in _CALLING_CONDITIONS if name in arguments)
    if "views" in arguments and "input" not in arguments:
        conditions.add("join")
    return f"{symptom}@{'+'.join(sorted(conditions))}" if conditions else symptom


def framing_of(streams: Iterable[Exchange]) -> Iterator[str]:
    for stream in streams:
        for fired in stream.fired:
            if _splits(fired):
                yield "split"
            elif "reframes" in fired.effects:
                name, style = str(fired.fault["fault"]), fired.fault.get("style")
                yield f"{name}-{style}" if style else name


def _splits(fired: Fired) -> bool:
    is_brief_stall = "stalls" in fired.effects and stall_seconds(fired) < _SPLIT_SECONDS
    return "splits" in fired.effects or is_brief_stall


def _of_the_event(story: ViewStory) -> Iterator[str]:
    """What is special about the first event that was not shown."""
    if story.view.project or (event := _first_not_shown(story)) is None:
        return
    is_plain_text = story.field == "data" and parse(event.data) is UNREADABLE
    if story.surface.is_failure(event):
        yield "failure-event"
    elif story.call.call == "sse" and is_plain_text:
        yield from _awkwardness(event.data.decode(errors="replace"))


def _first_not_shown(story: ViewStory) -> Event | None:
    left = Counter(story.shown)
    for event in story.owed:
        left[story.sign(event)] -= 1
        if left[story.sign(event)] < 0:
            return event
    return None


def _awkwardness(text: str) -> Iterator[str]:
    if not text:
        yield "empty-data"
    elif _FALSE_LINE_ENDS.intersection(text):
        yield "line-separator"
    elif "\n" in text:
        yield "multiline"
    elif text != text.strip():
        yield "spaces"
    elif ":" in text:
        yield "colon"
