"""Puts awkward characters into the prose of any sample, and leaves its structure alone."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from stream_harness.model.jsonvalue import UNREADABLE, dump, parse
from stream_harness.protocols.yaml.surface import YamlSurface
from stream_harness.wire.sse import Block

# The samples that every profile has, and the characters that each adds to its answer.
AWKWARD_SAMPLES = {"multibyte": "é안🐢", "line-separators": "\u2028\x85\u2029"}

# Under such a key, or in an event of such a kind, a string has a syntax of its own.
_CODE = re.compile(r"argum|args|json|input|patch", re.IGNORECASE)
_LABEL = re.compile(
    r"(?:id|type|kind|role|status|state|event|object|model|reason|name|method|version|jsonrpc"
    r"|cursor|path|op|url|time|timestamp|date|_at|progresstoken|fingerprint)$",
    re.IGNORECASE,
)


def with_awkward_text(surface: YamlSurface, blocks: Sequence[Block], added: str) -> list[Block]:
    """The same character gets `added` before it wherever it stands, so deltas still add up."""
    prose: list[str] = []

    def collect(text: str) -> str:
        prose.append(text)
        return text

    for block in blocks:
        with_prose_changed(surface, block, collect)
    whole = "".join(prose)
    if not whole:
        return list(blocks)
    # A space is in prose alone. Without one, any letter has to do.
    anchor = " " if " " in whole else whole[0]
    return [
        with_prose_changed(surface, block, lambda text: text.replace(anchor, added + anchor))
        for block in blocks
    ]


def with_prose_changed(surface: YamlSurface, block: Block, change: Callable[[str], str]) -> Block:
    event, data = surface.decode(block), block.data or b""
    if event is None or _CODE.search(event.kind):
        return block
    if (value := parse(data)) is not UNREADABLE:
        changed = replace(block, data=dump(_in_strings(value, change)).encode())
    elif surface.is_terminal(event):
        return block
    else:
        changed = replace(block, data=change(data.decode(errors="replace")).encode())
    return changed if _standing(surface, changed) == _standing(surface, block) else block


def _standing(surface: YamlSurface, block: Block) -> object:
    """All that the protocol makes of a block, other than its text."""
    event = surface.decode(block)
    return event and (event.kind, event.key, event.cursor, event.flaw, surface.is_terminal(event))


def _in_strings(value: Any, change: Callable[[str], str], key: str = "") -> Any:
    if _CODE.search(key):
        return value
    if isinstance(value, dict):
        return {name: _in_strings(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_in_strings(item, change, key) for item in value]
    return change(value) if isinstance(value, str) and not _LABEL.search(key) else value
