"""Makes any sample longer or larger, by copies of one of its events that hold other text."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from stream_harness.model.jsonvalue import UNREADABLE, dump, parse
from stream_harness.protocols.yaml.awkward import with_prose_changed
from stream_harness.protocols.yaml.fields import EventFacts, condition, fields_in, with_value
from stream_harness.protocols.yaml.surface import YamlSurface
from stream_harness.protocols.yaml.texts import TextSum
from stream_harness.wire.sse import Block

# Stands in a copy where its piece of text will.
_SLOT = "~slot~"


def can_grow(surface: YamlSurface, blocks: Sequence[Block]) -> bool:
    return _model_in(surface, blocks) is not None


def grown(surface: YamlSurface, blocks: Sequence[Block], pieces: Sequence[str]) -> list[Block]:
    """The sample with one more event for each piece. Its texts still add up, and its ids rise."""
    model = _model_in(surface, blocks)
    if model is None:
        return list(blocks)
    place, copy = model
    head, tail = blocks[: place + 1], blocks[place + 1 :]
    if any(text.whole for text in surface.description.text):
        tail = _with_longer_wholes(surface, head, copy, tail, "".join(pieces))
    # The pieces go in last, so that numbering the events does not parse them.
    numbered = list(_numbered(surface, [*head, *[copy] * len(pieces), *tail]))
    for block, piece in zip(numbered[len(head) :], pieces, strict=False):
        block.data = (block.data or b"").replace(_SLOT.encode(), dump(piece)[1:-1].encode())
    return numbered


def has_json_deltas(surface: YamlSurface, blocks: Sequence[Block]) -> bool:
    """Whether a piece may be any text at all. Outside JSON, it must need no escapes."""
    inner = (block for block in blocks if _is_inner(surface, block))
    first = next((block for block in inner if _delta_in(surface, block)), None)
    return first is not None and isinstance(parse(first.data), dict)


def _model_in(surface: YamlSurface, blocks: Sequence[Block]) -> tuple[int, Block] | None:
    """The place of the event to copy, and its copy: a delta, or else any event with prose."""
    inner = [(place, block) for place, block in enumerate(blocks) if _is_inner(surface, block)]
    for place, block in inner:
        if delta := _delta_in(surface, block):
            return place, _with_strings_replaced(block, {delta: _SLOT}, once=True)
    for place, block in inner[1:] + inner[:1]:
        if _SLOT.encode() in ((copy := with_prose_changed(surface, block, _once())).data or b""):
            return place, copy
    return None


def _once() -> Callable[[str], str]:
    slots = iter([_SLOT])
    return lambda text: next(slots, text)


def _is_inner(surface: YamlSurface, block: Block) -> bool:
    event = surface.decode(block)
    return event is not None and not (surface.is_terminal(event) or surface.is_snapshot(event))


def _delta_in(surface: YamlSurface, block: Block) -> str:
    """The text that the event adds to the answer."""
    event = surface.decode(block)
    for text in surface.description.text[:1]:
        if event and not condition(text.restart_in)(facts := EventFacts(event)):
            deltas = TextSum(text).deltas(facts).values()
            return next((piece for pieces in deltas for piece in pieces if piece), "")
    return ""


def _with_longer_wholes(
    surface: YamlSurface, head: Sequence[Block], copy: Block, tail: Sequence[Block], added: str
) -> list[Block]:
    def texts_of(*blocks: Block) -> dict[str, str]:
        return surface.final_texts(list(filter(None, map(surface.decode, blocks))))[0]

    before, begun = texts_of(*head, *tail), texts_of(*head)
    longer = {
        before[key]: begun[key] + added + before[key].removeprefix(begun[key])
        for key in texts_of(copy).keys() & before.keys() & begun.keys()
    }
    return [_with_strings_replaced(block, longer) for block in tail]


def _with_strings_replaced(block: Block, changes: dict[str, str], once: bool = False) -> Block:
    left = dict(changes)

    def changed(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: changed(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(changed, value))
        if isinstance(value, str) and value in left:
            return left.pop(value) if once else left[value]
        return value

    if (value := parse(block.data)) is not UNREADABLE:
        return replace(block, data=dump(changed(value)).encode())
    text = (block.data or b"").decode(errors="replace").strip()
    return replace(block, data=left[text].encode()) if text in left else block


def _numbered(surface: YamlSurface, blocks: Sequence[Block]) -> Iterator[Block]:
    """Gives each event an id, a key, a cursor and an order of its own, where it has one."""
    description, first = surface.description, surface.decode(blocks[0])
    names = {description.events.order, description.events.key}
    names.add(surface.resume.cursor if surface.resume else "")
    paths = [steps[1:] for name in names for steps in fields_in(name) if steps[0] == "data"]
    start = first.order if first and first.order is not None else 1
    for number, block in enumerate(blocks, start):
        data = block.data
        if paths and isinstance(value := parse(data), dict):
            for steps in paths:
                value = _with_number(value, steps, number)
            data = dump(value).encode()
        yield Block(b"", data, block.name, block.id and str(number))


def _with_number(document: Any, steps: Sequence[str], number: int) -> Any:
    old = document
    for step in steps:
        old = old.get(step) if isinstance(old, dict) else None
    if old is None:
        return document
    return with_value(document, steps, str(number) if isinstance(old, str) else number)
