"""Decides what each value of a JSON document is to the profile that reads it."""

import re
from collections.abc import Sequence
from typing import Literal

from stream_harness.captures.json_text import Container, places
from stream_harness.model.needs import Needs, names

# needed: stays. kind: stays if it is one plain word. name: gets a stand-in. text: becomes filler.
# error: text that may quote an id. fragment: a piece of a tool call's arguments, as JSON text.
Role = Literal["needed", "kind", "name", "text", "error", "fragment"]

# Keys that many protocols share, and that say nothing about a user.
COMMON_KEYS = names(
    """
    args arguments choices code completion_tokens content content_block created data delta done
    error event finish_reason function id index input item json message messages method model name
    object output params part partial_json parts prompt_tokens response result role status
    stop_reason text token tool_calls type usage value
    """
)
_KINDS = names("type event role status object finish_reason stop_reason")
_NAME = re.compile(
    r"(.*_)?(ids?|ns|names?)|.*[a-z](Ids?|Name)|namespaces?|nodes?|next|triggers|path|cursor"
)
_ARGUMENTS = ("args", "arguments", "partial_json")
_CALL = re.compile(r"(.*_)?index|toolCallId")
_TOOL_USE = frozenset({"tool_name", "toolName", "tool_call_id", "name"})


class Layout:
    """What the documents with these stretches between their values have in common."""

    def __init__(self, stretches: Sequence[str], needs: Needs, in_pieces: Sequence[str]) -> None:
        """`in_pieces` are the fields that hold fragments in this kind of event."""
        self.stretches = stretches
        found = places(stretches)
        self.roles: list[Role] = [
            "fragment" if key in in_pieces else _role(key, container, needs)
            for key, container in found
        ]
        self.needed = self._at("needed")
        # The last value is always empty.
        self.texts = [at for at in self._at("text", "error", "fragment") if at < len(found) - 1]
        self.deltas = {at for at in self.texts if "delta" in (found[at][0], found[at][1].key)}
        # Tool calls are streamed side by side, each under an index and in a namespace.
        scopes = [at for at, (key, _) in enumerate(found) if key == "namespace"]
        self.fragments = {
            at: (found[at][0], scopes + _call_of(found[at][1])) for at in self._at("fragment")
        }
        self.event_id = next((at for at, (key, _) in enumerate(found) if key == "event_id"), None)

    def _at(self, *roles: Role) -> list[int]:
        return [at for at, role in enumerate(self.roles) if role in roles]


def _role(key: str, container: Container, needs: Needs) -> Role:
    # Whatever a tool's arguments hold must read the same as it does in their fragments.
    if key in needs.texts or any(map(_holds_arguments, container.ancestry())):
        return "text"
    if key in _ARGUMENTS:
        return "fragment"
    if key in needs.values:
        return "needed"
    if key in _KINDS:
        return "kind"
    if key in ("error", "message"):
        return "error"
    return "name" if _NAME.fullmatch(key) else "text"


def _holds_arguments(container: Container) -> bool:
    beside = container.parent.members if container.parent else {}
    is_input = container.key == "input" and not _TOOL_USE.isdisjoint(beside)
    return is_input or container.key in _ARGUMENTS


def _call_of(container: Container) -> list[int]:
    """The place of the nearest value that says which call a fragment belongs to."""
    members = (member for outer in container.ancestry() for member in outer.members.items())
    return [at for key, at in members if _CALL.fullmatch(key)][:1]
