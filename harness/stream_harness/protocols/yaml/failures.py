"""The event with which a server of a described protocol says that its run has failed."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from stream_harness.model.errors import UsageError
from stream_harness.model.jsonvalue import dump, parse
from stream_harness.model.trace import Request
from stream_harness.protocols.yaml.fields import alternatives, with_value
from stream_harness.protocols.yaml.samples import samples_of
from stream_harness.protocols.yaml.surface import YamlSurface
from stream_harness.wire.sse import Block

_MESSAGE = {"message": "injected by stream-harness"}


def failure_for(surface: YamlSurface, request: Request | None) -> Block | None:
    for block in _candidates(surface):
        if (event := surface.decode(block)) and surface.is_failure(event):
            if request and isinstance(value := parse(event.data), dict):
                return Block(b"", dump(surface.echoing(value, request)).encode(), block.name)
            return block
    return None


def _candidates(surface: YamlSurface) -> Iterator[Block]:
    """A real server's words come first, since a client may check every field."""
    with suppress(UsageError):
        yield from samples_of(surface).get("failure", ())
    events = surface.description.events
    for wanted in alternatives(events.failure):
        facts: dict[str, Any] = {"data": _MESSAGE}
        for name, value in wanted.items():
            value = value[0] if isinstance(value, list) and value else value
            steps = (events.kind if name == "kind" else name).split(".")
            facts = with_value(facts, steps, _MESSAGE if value in ("*", "?*") else value)
        data = facts.get("data", _MESSAGE)
        text = data if isinstance(data, str) else dump(data)
        yield Block(b"", text.encode(), str(facts.get("event", "")))
