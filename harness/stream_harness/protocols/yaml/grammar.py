"""What a described protocol's events must add up to: an end, closed spans, and whole texts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from stream_harness.model.jsonvalue import dump
from stream_harness.protocols.base import Event, Flaw, Passage
from stream_harness.protocols.yaml.fields import (
    EventFacts,
    Facts,
    condition,
    value_at,
    values_at,
)
from stream_harness.protocols.yaml.schema import Description, Span, Text
from stream_harness.traces.filler import agree


def _identity(facts: Facts, by: list[str]) -> str:
    return dump([value_at(facts, name) for name in by])


def _text_at(facts: Facts, name: str) -> list[str]:
    return [one for one in values_at(facts, name) if isinstance(one, str)]


class _Sum:
    def __init__(self, text: Text) -> None:
        self.text = text
        self.is_delta, self.is_whole = (
            condition(text.delta_in, True),
            condition(text.whole_in, True),
        )
        self.pieces: dict[str, list[str]] = defaultdict(list)

    def deltas(self, facts: Facts) -> list[str]:
        return _text_at(facts, self.text.delta) if self.is_delta(facts) else []

    def step(self, facts: Facts, index: int) -> Iterator[Flaw | str]:
        if deltas := self.deltas(facts):
            self.pieces[_identity(facts, self.text.by)] += deltas
        elif self.is_whole(facts) and (whole := _text_at(facts, self.text.whole)):
            # A server may send a text in one piece, with no delta before it.
            if pieces := self.pieces.pop(_identity(facts, self.text.by), None):
                yield "message-content"
                if not agree(told := "".join(whole), added := "".join(pieces)):
                    message = "The deltas do not add up to the finished text."
                    yield Flaw(
                        "message-content", "deltas-differ", message, index, "error", told, added
                    )


class _Nesting:
    def __init__(self, span: Span) -> None:
        self.by = span.by
        self.opens, self.holds, self.closes = map(condition, (span.open, span.inside, span.close))
        self.open: dict[str, int] = {}

    def step(self, facts: Facts, index: int) -> Iterator[Flaw]:
        if self.opens(facts):
            if self.open.setdefault(_identity(facts, self.by), index) != index:
                yield Flaw("grammar", "opened-twice", "A part that is open began again.", index)
        elif (closes := self.closes(facts)) or self.holds(facts):
            if (identity := _identity(facts, self.by)) not in self.open:
                yield Flaw("grammar", "not-open", "An event belongs to no open part.", index)
            elif closes:
                del self.open[identity]


class Grammar:
    def __init__(self, description: Description) -> None:
        self.description, events = description, description.events
        self.begins, self.rounds_off = condition(events.first), condition(events.last_content)
        self.succeeds, self.fails = condition(events.terminal), condition(events.failure)

    def ends(self, facts: Facts) -> bool:
        return self.succeeds(facts) or self.fails(facts)

    def answer(self, events: Sequence[Event]) -> list[Any]:
        """The text that an application ends with. A failed run has none."""
        text, every = _Sum(self.description.text[0]), list(map(EventFacts, events))
        if any(map(self.fails, every)):
            return []
        return ["".join(piece for facts in every for piece in text.deltas(facts))]

    def inspect(self, passage: Passage) -> Iterator[Flaw | str]:
        from_start = passage.from_start or self.begins(EventFacts(passage.events[0]))
        sums = [_Sum(one) for one in self.description.text if one.whole and from_start]
        nestings = [_Nesting(one) for one in self.description.spans if from_start]
        parts: list[_Sum | _Nesting] = [*sums, *nestings]
        ended = failed = False
        if self.description.events.terminal or nestings:
            yield "grammar"
        for index, facts in enumerate(map(EventFacts, passage.events)):
            for part in parts:
                yield from part.step(facts, index)
            if self.ends(facts):
                ended, failed = True, failed or self.fails(facts)
            elif ended and not failed:
                message = "An event follows the terminal one, where clients have stopped reading."
                yield Flaw("grammar", "after-terminal", message, index)
        for nesting in nestings if ended and not failed else ():
            for index in nesting.open.values():
                message = "The stream finished with a part still open."
                yield Flaw("grammar", "never-closed", message, index, "warning")

    def unfinished(self, passage: Passage, asked_for: bool, resumable: bool) -> Iterator[Flaw]:
        """`asked_for` says that the request shows the stream to be of this protocol."""
        events, end, last = passage.events, passage.end, len(passage.events) - 1
        closed = end is not None and end.how == "eof" and end.by != "proxy"
        if not (closed or not passage.request.method):
            return
        if any(self.ends(EventFacts(events[at])) for at in range(last, -1, -1)):
            return
        if not passage.request.method:
            message = "The capture stops before the terminal event, and does not show why."
            yield Flaw("grammar", "stops-early", message, last, "warning")
        elif resumable:
            message = "The stream ended cleanly before its terminal event, and was not resumed."
            yield Flaw("grammar", "left-to-resume", message, last, "warning")
        elif any(self.rounds_off(EventFacts(event)) for event in events[-3:]):
            message = "The answer is whole, but the stream ended without its terminal event."
            yield Flaw("grammar", "terminal-left-out", message, last, "warning")
        else:
            message = "The stream ended cleanly with no terminal event, so the answer is cut short."
            yield Flaw("grammar", "no-terminal", message, last, "error" if asked_for else "warning")
