"""Makes the snapshot with which the embedded server opens a resume."""

from collections.abc import Sequence
from typing import Any

from stream_harness.model.jsonvalue import as_list, as_object, dump, parse, parse_object
from stream_harness.protocols.yaml.fields import alternatives, fields_in, with_value
from stream_harness.protocols.yaml.surface import YamlSurface
from stream_harness.wire.sse import Block


def snapshot_of(surface: YamlSurface, blocks: Sequence[Block]) -> Block:
    """The latest snapshot among the blocks, or a bare one, holding the texts of all of them."""
    decoded = [(block, event) for block in blocks if (event := surface.decode(block))]
    own = [block for block, event in decoded if surface.is_snapshot(event)]
    template = own[-1] if own else _bare_snapshot(surface)
    so_far = surface.grammar.texts([event for _, event in decoded])
    data: Any = parse_object(template.data)
    for entry, texts in zip(surface.description.text, so_far, strict=True):
        _, *steps = fields_in(entry.snapshot or entry.whole or entry.delta)[0]
        for place, (key, text) in enumerate(texts.items()):
            data = _with_item(data, steps, place, text)
            for name, value in zip(entry.by, parse(key), strict=True):
                # Of a field with alternatives, the snapshot's is the one nearest to its text.
                _, *by_steps = max(fields_in(name), key=lambda other: len(set(other) & set(steps)))
                data = _with_item(data, by_steps, place, value)
    text = data if isinstance(data, str) else dump(data)
    return Block(b"", text.encode(), template.name)


def _bare_snapshot(surface: YamlSurface) -> Block:
    """The least that meets `resume.snapshot`."""
    assert surface.resume
    facts: dict[str, Any] = {}
    for name, wanted in next(alternatives(surface.resume.snapshot), {}).items():
        field = surface.description.events.kind if name == "kind" else name
        value = wanted[0] if isinstance(wanted, list) and wanted else wanted
        facts = with_value(facts, fields_in(field)[0], value)
    return Block(b"", dump(facts.get("data", {})).encode(), str(facts.get("event", "")))


def _with_item(document: Any, steps: list[str], place: int, value: Any) -> Any:
    """A copy with the field set. Its first `*` is the item at `place`, and later ones the first."""
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    if step == "*" or step.isdecimal():
        items = as_list(document)
        item = items[place] if place < len(items) else None
        return [*items[:place], _with_item(item, rest, 0, value), *items[place + 1 :]]
    fields = as_object(document)
    return fields | {step: _with_item(fields.get(step), rest, place, value)}
