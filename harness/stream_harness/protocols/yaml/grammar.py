"""What a described protocol's events must add up to: an end, closed spans, and whole texts."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from stream_harness.model.answer import ModelAnswer
from stream_harness.model.jsonvalue import parse_object
from stream_harness.model.trace import Request
from stream_harness.protocols.base import Event, Flaw, Passage
from stream_harness.protocols.yaml.answer import AnswerBuilder, Choices
from stream_harness.protocols.yaml.fields import EventFacts, Facts, condition, merged
from stream_harness.protocols.yaml.outline import Outline, names_in
from stream_harness.protocols.yaml.schema import Description
from stream_harness.protocols.yaml.spans import OpenSpans
from stream_harness.protocols.yaml.texts import TextSum
from stream_harness.protocols.yaml.tools import ToolCalls

# Usage and the like may follow `last_content`, so it is looked for among this many last events.
_CLOSING_EVENTS = 3


class Grammar:
    def __init__(self, description: Description) -> None:
        self.description, events = description, description.events
        self.begins = condition(events.first)
        self.rounds_off = condition(events.last_content)
        self.succeeds = condition(events.terminal)
        self.fails = condition(events.failure)
        self.may_trail = condition(events.trailing)

    def ends(self, facts: Facts) -> bool:
        return self.succeeds(facts) or self.fails(facts)

    @cached_property
    def _outline(self) -> Outline:
        """The fields that `inspect` goes by, apart from those that add to a text or a call."""
        description, events = self.description, self.description.events
        names = [description.finish.reason, *description.finish.by]
        conditions = [events.first, events.terminal, events.failure]
        for tools in description.tools:
            names.append(tools.name)
            conditions.append(tools.name_in)
        for span in description.spans:
            names += span.by
            conditions += [span.open, span.inside, span.close]
            conditions += [pair.inside for pair in span.suits]
        names += [name for when in conditions for name in names_in(when)]
        return Outline(filter(None, names))

    def _built(self, events: Sequence[Event]) -> AnswerBuilder:
        builder = AnswerBuilder(self.description)
        for index, event in enumerate(events):
            # Flaws are for `inspect` to tell.
            list(builder.step(EventFacts(event), index))
        return builder

    def model_answer(self, events: Sequence[Event]) -> ModelAnswer:
        return self._built(events).answer()

    def texts(self, events: Sequence[Event]) -> list[dict[str, str]]:
        """The texts of each entry of `text`, where a snapshot stands for all before it."""
        sums = self._built(events).sums
        return [{key: text for key, text in entry.texts().items() if text} for entry in sums]

    def answer(self, events: Sequence[Event]) -> list[Any]:
        """The text that an application ends with. A failed run has none."""
        if any(self.fails(EventFacts(event)) for event in events):
            return []
        return [self.model_answer(events).text]

    def usage(self, events: Sequence[Event]) -> list[Any]:
        answer = self.model_answer(events)
        counts = {"input": answer.input_tokens, "output": answer.output_tokens}
        return [] if set(counts.values()) == {None} else [counts]

    def tool_calls(self, events: Sequence[Event]) -> list[Any]:
        calls = self.model_answer(events).tool_calls
        return [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in calls]

    def inspect(self, passage: Passage, starts_run: bool) -> Iterator[Flaw | str]:
        """`starts_run` says that the request shows the passage to begin with the run."""
        description, events = self.description, passage.events
        from_start = passage.from_start or self.begins(EventFacts(events[0]))
        builder = AnswerBuilder(description)
        choices = builder.choices
        spans = [OpenSpans(span) for span in description.spans if from_start]
        # A text is worth adding up only if the stream states it whole too.
        sums = [entry for entry in builder.sums if entry.text.whole and from_start]
        tools = builder.tools if from_start else []
        parts: list[TextSum | ToolCalls | OpenSpans] = [*sums, *tools, *spans]
        began = ended = failed = False
        if description.events.terminal or spans:
            yield "grammar"
        if description.events.dense:
            yield from _gaps(events)
        outline_of, last_outline = self._outline.of, None
        growing: list[TextSum | ToolCalls] = []
        for index, event in enumerate(events):
            # Nearly every event is a delta like the last, which can only add to what is growing.
            if (outline := outline_of(event)) == last_outline:
                for adder in growing:
                    yield from adder.step(EventFacts(event), index)
                continue
            facts = EventFacts(event)
            choices.step(facts)
            for part in parts:
                yield from part.step(facts, index)
            began = began or self.begins(facts)
            if self.ends(facts):
                ended, failed = True, failed or self.fails(facts)
            elif ended and not failed and not self.may_trail(facts):
                message = "An event follows the terminal one, where clients have stopped reading."
                yield Flaw("grammar", "after-terminal", message, index)
            is_routine = not (ended or any(span.opens_or_closes(facts) for span in spans))
            last_outline = outline if is_routine else None
            growing = [text for text in sums if text.may_take(event.kind)]
            growing += [entry for entry in tools if entry.calls]
        if starts_run and description.events.first and not began and not failed:
            message = "The stream lacks the event that it must begin with."
            yield Flaw("grammar", "no-first-event", message, 0)
        if ended and not failed:
            for span in spans:
                yield from span.left_open()
            if choices.unfinished and self._shows_the_end(passage):
                has_final_usage = from_start and self._built(events).has_final_usage
                yield _unfinished_choices(choices, has_final_usage, len(events) - 1)
            if not (choices.stopped_short or choices.unfinished):
                for calls in builder.tools:
                    yield from calls.unparsable()

    def _shows_the_end(self, passage: Passage) -> bool:
        """Where events may follow a terminal one, only the connection's end shows that none did."""
        return not self.description.events.trailing or _was_closed(passage)

    def unfinished(self, passage: Passage, asked_for: bool, resumable: bool) -> Iterator[Flaw]:
        """`asked_for` says that the request shows the stream to be of this protocol."""
        events, last = passage.events, len(passage.events) - 1
        end = passage.end
        end_is_unknown = end is not None and end.is_unknown
        is_bare = not passage.request.method or (end_is_unknown and bool(events))
        if not (_was_closed(passage) or is_bare):
            return
        if any(self.ends(EventFacts(events[at])) for at in range(last, -1, -1)):
            return
        if is_bare:
            message = "The capture stops before the terminal event, and does not show why."
            yield Flaw("grammar", "stops-early", message, last, "warning")
        elif resumable:
            message = "The stream ended cleanly before its terminal event, and was not resumed."
            yield Flaw("grammar", "left-to-resume", message, last, "warning")
        elif self.is_whole(events) and self._lacks_its_usage(passage):
            message = "The stream ended cleanly before the usage that its request asked for."
            yield Flaw("grammar", "no-terminal", message, last)
        elif self.is_whole(events):
            message = "The answer is whole, but the stream ended without its terminal event."
            yield Flaw("grammar", "terminal-left-out", message, last, "warning")
        else:
            message = "The stream ended cleanly with no terminal event, so the answer is truncated."
            yield Flaw("grammar", "no-terminal", message, last, "error" if asked_for else "warning")

    def _lacks_its_usage(self, passage: Passage) -> bool:
        was_asked_for = self.description.usage.only_with and self.asks_for_usage(passage.request)
        return bool(was_asked_for) and not self._built(passage.events).tokens

    def asks_for_usage(self, request: Request) -> bool:
        body = parse_object(request.body)
        return bool(merged(body, self.description.usage.only_with) == body)

    def is_whole(self, events: Sequence[Event]) -> bool:
        """Whether the answer is all there, with or without its terminal event."""
        if not any(self.rounds_off(EventFacts(event)) for event in events[-_CLOSING_EVENTS:]):
            return False
        choices = Choices(self.description.finish)
        for event in events:
            choices.step(EventFacts(event))
        return not choices.unfinished


def _was_closed(passage: Passage) -> bool:
    end = passage.end
    return end is not None and end.how == "eof" and end.by != "proxy"


def _gaps(events: Sequence[Event]) -> Iterator[Flaw | str]:
    """Events that are only out of order leave no gap."""
    places = {event.order: index for index, event in enumerate(events) if event.order is not None}
    if len(places) > 1:
        yield "lost"
    for before, after in pairwise(sorted(places)):
        # An event that has lost only its number has a finding of its own.
        if after - before > max(1, places[after] - places[before]):
            message = "Events are missing: their numbers should rise by one, and have a gap."
            yield Flaw("lost", "gap", message, places[after], "error", before + 1, after)
            return


def _unfinished_choices(choices: Choices, has_final_usage: bool, last: int) -> Flaw:
    if choices.unfinished == len(choices.reasons) and choices.finish.by and has_final_usage:
        # Some servers give no reason at all. A count of the tokens shows that the model was done.
        message = "The stream ended with its usage, but gave no finish reason."
        return Flaw("grammar", "finish-left-out", message, last, "warning")
    message = "The stream ended with no finish reason, so the answer is truncated."
    return Flaw("grammar", "never-finished", message, last)
