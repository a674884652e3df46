"""What a model's events add up to, in terms that are the same for every protocol."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from stream_harness.model.answer import AnswerPart, ModelAnswer, ToolCall
from stream_harness.protocols.base import Flaw
from stream_harness.protocols.yaml.fields import Facts, each_item, identity, value_at, values_at
from stream_harness.protocols.yaml.schema import Description, Finish
from stream_harness.protocols.yaml.texts import TextSum
from stream_harness.protocols.yaml.tools import ToolCalls


def answer_parts(description: Description) -> frozenset[AnswerPart]:
    described: dict[AnswerPart, object] = {
        "text": description.text,
        "reasoning": any(text.role == "reasoning" for text in description.text),
        "tool-calls": description.tools,
        "finish": description.finish.reason,
        "finish-for-tools": "tools" in description.finish.means,
        "usage": description.usage.input or description.usage.output,
    }
    return frozenset(part for part, is_described in described.items() if is_described)


class Choices:
    """The alternative answers of one stream, and why each finished."""

    def __init__(self, finish: Finish) -> None:
        self.finish = finish
        self.reasons: dict[str, str | None] = {}

    def step(self, facts: Facts) -> None:
        finish = self.finish
        for item in each_item(facts, finish.reason) if finish.reason else ():
            reason = value_at(item, finish.reason)
            key = identity(item, finish.by)
            if not reason and key in self.reasons:
                continue
            if reason or not finish.by or any(values_at(item, name) for name in finish.by):
                # The first choice's number may be left out.
                key = key.replace("null", "0")
                self.reasons[key] = self._meaning(reason) if reason else self.reasons.get(key)

    def _meaning(self, reason: Any) -> str:
        meanings = (meaning for meaning, words in self.finish.means.items() if reason in words)
        return next(meanings, str(reason))

    @property
    def unfinished(self) -> int:
        if self.finish.optional:
            return 0
        return sum(reason is None for reason in self.reasons.values())

    @property
    def stopped_short(self) -> bool:
        """Whether a limit or a filter stopped the model, which may be in the middle of anything."""
        return bool({"length", "filtered"} & set(self.reasons.values()))


class AnswerBuilder:
    """Takes a stream's events one at a time, and tells of the deltas that do not add up."""

    def __init__(self, description: Description) -> None:
        snapshot = description.resume.snapshot if description.resume else None
        self.sums = [TextSum(text, snapshot) for text in description.text]
        self.tools = [ToolCalls(tools) for tools in description.tools]
        self.choices = Choices(description.finish)
        self._usage = {"input": description.usage.input, "output": description.usage.output}
        self.tokens: dict[str, int] = {}
        # Some servers count as they go. A count that comes with no text is the last one.
        self.has_final_usage = False

    def step(self, facts: Facts, index: int) -> Iterator[Flaw | str]:
        for text in self.sums:
            yield from text.step(facts, index)
        for calls in self.tools:
            yield from calls.step(facts, index)
        self.choices.step(facts)
        for name, field in self._usage.items():
            if field and isinstance(count := value_at(facts, field), int):
                self.tokens[name] = count
                self.has_final_usage = not self._adds_text(facts)

    def _adds_text(self, facts: Facts) -> bool:
        return any(any(pieces) for text in self.sums for pieces in text.deltas(facts).values())

    def _joined(self, role: str) -> str:
        return "".join(
            text
            for at, entry in enumerate(self.sums)
            if (entry.text.role or ("answer" if at == 0 else "")) == role
            for text in entry.texts().values()
        )

    def answer(self) -> ModelAnswer:
        calls = [call for entry in self.tools for call in entry.calls]
        calls.sort(key=lambda call: call.index)
        counts = accumulate(0 if call.shares_index else 1 for call in calls)
        return ModelAnswer(
            self._joined("answer"),
            self._joined("reasoning"),
            [
                ToolCall(call.id, call.name, call.arguments, count - 1)
                for call, count in zip(calls, counts, strict=True)
            ],
            next(iter(self.choices.reasons.values()), None),
            self.tokens.get("input"),
            self.tokens.get("output"),
        )
