"""Adds up the deltas of a text, and compares them with the finished text."""

from collections import defaultdict
from collections.abc import Iterator

from stream_harness.protocols.base import Flaw
from stream_harness.protocols.yaml.fields import (
    Facts,
    condition,
    each_item,
    identity,
    kinds_in,
    texts_at,
    values_at,
)
from stream_harness.protocols.yaml.schema import Text, When
from stream_harness.traces.filler import agree


class TextSum:
    """The texts of one entry of `text`, each under the values of its `by` fields."""

    def __init__(self, text: Text, snapshot: When = None) -> None:
        self.text = text
        self._is_delta = condition(text.delta_in, True)
        self._is_whole = condition(text.whole_in, True)
        self._restarts = condition(text.restart_in)
        self._is_snapshot = condition(snapshot)
        self._kinds = None if snapshot else kinds_in(text.delta_in, text.whole_in)
        self._pieces: dict[str, list[str]] = defaultdict(list)
        # How many of a text's pieces a finished text has been compared with.
        self._compared: dict[str, int] = {}

    def texts(self) -> dict[str, str]:
        return {key: "".join(pieces) for key, pieces in self._pieces.items()}

    def may_take(self, kind: str) -> bool:
        return self._kinds is None or kind in self._kinds

    def step(self, facts: Facts, index: int) -> Iterator[Flaw | str]:
        text = self.text
        if self._is_snapshot(facts):
            self._pieces = defaultdict(
                list, self._found(facts, text.snapshot or text.whole or text.delta)
            )
            self._compared.clear()
        elif deltas := self.deltas(facts):
            for key, pieces in deltas.items():
                if self._restarts(facts):
                    self._pieces[key] = []
                self._pieces[key] += pieces
        elif text.whole and self._is_whole(facts):
            for key, whole in self._found(facts, text.whole).items():
                yield from self._compare(key, "".join(whole), index)

    def deltas(self, facts: Facts) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        if "*" in self.text.delta and not values_at(facts, self.text.delta):
            return found
        for item in each_item(facts, self.text.delta):
            if self._is_delta(item) and (pieces := texts_at(item, self.text.delta)):
                found.setdefault(identity(item, self.text.by), []).extend(pieces)
        return found

    def _found(self, facts: Facts, field: str) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for item in each_item(facts, field):
            if pieces := texts_at(item, field):
                found.setdefault(identity(item, self.text.by), []).extend(pieces)
        return found

    def _compare(self, key: str, whole: str, index: int) -> Iterator[Flaw | str]:
        pieces = self._pieces[key]
        fresh = pieces[self._compared.get(key, 0) :]
        if fresh:
            yield from compare_sum("".join(fresh), whole, index)
        elif not pieces:
            # A server may send a text in one piece, with no delta before it.
            pieces.append(whole)
        self._compared[key] = len(pieces)


def compare_sum(added: str, whole: str, index: int) -> Iterator[Flaw | str]:
    yield "message-content"
    if not agree(whole, added):
        message = "The deltas do not add up to the finished text."
        yield Flaw("message-content", "deltas-differ", message, index, "error", whole, added)
