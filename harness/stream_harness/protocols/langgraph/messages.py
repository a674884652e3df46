"""The state machine of one namespace's messages, and the sum of each block's deltas."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.protocols.base import Flaw
from stream_harness.traces.filler import agree

# The fields of a block that grow by appending each delta.
_APPENDED = ("text", "reasoning", "args")


class MessageStep(Struct, gc=False):
    event: str
    index: int = 0
    id: Any = None
    role: Any = None
    delta: dict[str, Any] | None = None
    content: dict[str, Any] | None = None
    usage: Any = None


class _Text(Struct, gc=False, forbid_unknown_fields=True):
    type: Literal["text-delta"]
    text: str


class _TextStep(Struct, gc=False, forbid_unknown_fields=True):
    event: Literal["content-block-delta"]
    index: int
    delta: _Text


decode_step = msgspec.json.Decoder(MessageStep).decode
decode_text_step = msgspec.json.Decoder(_TextStep).decode


class OpenBlock:
    def __init__(self, content: dict[str, Any]) -> None:
        self.pieces: dict[str, list[str]] = {name: [] for name in _APPENDED}
        self.deltas = 0
        self.summable = True
        self.add(content)
        self.deltas = 0

    def add(self, delta: dict[str, Any]) -> None:
        self.deltas += 1
        for name, piece in delta.items():
            if name in _APPENDED and isinstance(piece, str):
                self.pieces[name].append(piece)
            elif name == "fields":
                # A merging delta replaces fields, so the pieces no longer say what the block is.
                self.summable = False

    def add_text(self, text: str) -> None:
        self.deltas += 1
        self.pieces["text"].append(text)

    def mismatch(self, finished: dict[str, Any]) -> tuple[Any, Any] | None:
        """What the finished block holds and what the deltas gave, if they differ."""
        if not self.summable or not self.deltas:
            return None
        for name, pieces in self.pieces.items():
            total: Any = "".join(pieces)
            if not total or name not in finished:
                continue
            if name == "args" and not isinstance(finished[name], str):
                total = total if (value := parse(total)) is UNREADABLE else value
            if not agree(total, finished[name]):
                return finished[name], total
        return None


class MessageLane:
    """`known` is false until a message starts, when the stream was joined in the middle."""

    def __init__(self, known: bool) -> None:
        self.known = known
        self.open_messages = 0
        self.tangled = False
        self.blocks: dict[int, OpenBlock] = {}
        self.started_at = 0

    def step(self, step: MessageStep, index: int) -> Iterator[Flaw | str]:
        if step.event == "message-start":
            self.open_messages += 1
            self.known, self.started_at = True, index
            if self.open_messages > 1:
                self.tangled = True
                self.blocks.clear()
                message = (
                    "Two messages are open in one namespace. Deltas name no message, so they "
                    "cannot be attributed and their sum is not judged."
                )
                yield Flaw("grammar", "interleaved-messages", message, index, "warning")
        elif not self.open_messages:
            if self.known and step.event != "error":
                self.known = False
                message = f"{step.event} came with no message open."
                yield Flaw("grammar", "no-open-message", message, index)
        elif step.event in ("message-finish", "error"):
            if self.blocks and step.event != "error":
                message = "A message finished while one of its blocks was open."
                yield Flaw("grammar", "block-unfinished", message, index, "warning")
            self.blocks.clear()
            self.open_messages -= 1
            self.tangled &= self.open_messages > 0
        elif not self.tangled:
            yield from self._block_step(step, index)

    def _block_step(self, step: MessageStep, index: int) -> Iterator[Flaw | str]:
        block = self.blocks.get(step.index)
        if step.event == "content-block-start":
            if block:
                yield Flaw("grammar", "block-restarted", "An open block started again.", index)
            self.blocks[step.index] = OpenBlock(step.content or {})
        elif step.event not in ("content-block-delta", "content-block-finish"):
            return
        elif block is None:
            message = f"{step.event} came for a block that is not open."
            yield Flaw("grammar", "no-open-block", message, index, "warning")
        elif step.event == "content-block-delta":
            block.add(step.delta or step.content or {})
        else:
            del self.blocks[step.index]
            yield "message-content"
            if mismatch := block.mismatch(step.content or {}):
                message = "A block's deltas do not add up to its finished content."
                yield Flaw("message-content", "deltas-differ", message, index, "error", *mismatch)
