"""What a model's events add up to, in terms that are the same for every protocol."""

from typing import Any, Literal

from msgspec import Struct

# The parts of an answer that a protocol may have a place for. Some end with the same word
# whether or not a tool was called, and so lack "finish-for-tools".
AnswerPart = Literal["text", "reasoning", "tool-calls", "finish", "finish-for-tools", "usage"]


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    # The JSON value, or the text where it is no JSON.
    arguments: Any
    # Calls with one index are one call to a client. Protocols number them in their own ways, so
    # this counts the answer's different indexes, from 0.
    index: int = 0


class ModelAnswer(Struct, frozen=True):
    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = []
    # A key of the profile's `finish.means`, or else the protocol's own word.
    finish: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
