"""Follows the parts of a stream that open, hold events and close."""

from collections.abc import Iterator

from stream_harness.protocols.base import Flaw
from stream_harness.protocols.yaml.fields import Facts, condition, identity, value_at
from stream_harness.protocols.yaml.schema import Span


class OpenSpans:
    def __init__(self, span: Span) -> None:
        self.span = span
        self._opens, self._holds = condition(span.open), condition(span.inside)
        self._closes = condition(span.close)
        self._suits = [(condition(pair.inside), condition(pair.open)) for pair in span.suits]
        # The index and the facts of the event that opened each part.
        self._open: dict[str, tuple[int, Facts]] = {}
        self._highest: int | None = None

    def step(self, facts: Facts, index: int) -> Iterator[Flaw]:
        if self._opens(facts):
            yield from self._begin(facts, index)
        elif (closes := self._closes(facts)) or self._holds(facts):
            key = identity(facts, self.span.by)
            if key not in self._open:
                yield Flaw(
                    "grammar",
                    "not-open",
                    "An event belongs to a part of the answer that was not started, "
                    "or is already finished.",
                    index,
                )
            elif closes:
                del self._open[key]
            elif not self._is_suited(facts, self._open[key][1]):
                message = "A delta is of a kind that its part cannot hold."
                yield Flaw("grammar", "wrong-delta", message, index)

    def opens_or_closes(self, facts: Facts) -> bool:
        return self._opens(facts) or self._closes(facts)

    def _begin(self, facts: Facts, index: int) -> Iterator[Flaw]:
        key = identity(facts, self.span.by)
        if key in self._open:
            yield Flaw("grammar", "opened-twice", "A part that is open began again.", index)
        self._open.setdefault(key, (index, facts))
        if self.span.dense and isinstance(number := value_at(facts, self.span.by[-1]), int):
            expected = 0 if self._highest is None else self._highest + 1
            if number > expected:
                message = "A whole part is missing: the numbers of the parts have a gap."
                yield Flaw("lost", "part-missing", message, index, "error", expected, number)
            self._highest = max(number, expected - 1)

    def _is_suited(self, facts: Facts, opener: Facts) -> bool:
        return all(is_part(opener) for is_delta, is_part in self._suits if is_delta(facts))

    def left_open(self) -> Iterator[Flaw]:
        for index, _ in self._open.values():
            message = "The stream finished with a part still open."
            yield Flaw("grammar", "never-closed", message, index, "warning")
