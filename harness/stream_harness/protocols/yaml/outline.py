"""Reads only some fields of an event, to tell cheaply whether they equal another event's."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Raw, defstruct

from stream_harness.protocols.base import Event
from stream_harness.protocols.yaml.fields import alternatives, fields_in
from stream_harness.protocols.yaml.schema import When

# Any other step, such as an index, makes the value that it starts from count as a whole.
_PLAIN_KEY = re.compile(r"[A-Za-z_$@][\w$@-]*")


class Outline:
    """Events with equal outlines have one kind, and agree in every field that is named."""

    def __init__(self, names: Iterable[str]) -> None:
        fields = (field for name in names for field in fields_in(name))
        paths = [steps for root, *steps in fields if root != "kind"]
        self._decode = msgspec.json.Decoder(_type_for(paths)).decode

    def of(self, event: Event) -> object:
        """What has an unexpected form gets an outline that equals no other."""
        if event.flaw:
            return object()
        try:
            return event.kind, self._decode(event.data)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return object()


def names_in(when: When) -> Iterator[str]:
    """The fields that the condition needs an outline to hold."""
    for fields in alternatives(when):
        for name, wanted in fields.items():
            # A word such as [DONE] never equals the objects and lists that outlines are made of.
            if name != "data" or not isinstance(wanted, str) or wanted in ("*", "?*"):
                yield name


def _type_for(paths: list[list[str]]) -> Any:
    """A type whose decoder keeps the JSON at the end of each path, and skips the rest."""
    if not all(paths):
        return Raw
    inner: dict[str, list[list[str]]] = {}
    for step, *rest in paths:
        inner.setdefault(step, []).append(rest)
    if list(inner) == ["*"]:
        return list[_type_for(inner["*"])] | None  # type: ignore[misc]
    if not all(map(_PLAIN_KEY.fullmatch, inner)):
        return Raw
    keys = {f"field{number}": key for number, key in enumerate(inner)}
    fields = [(field, _type_for(inner[key]), None) for field, key in keys.items()]
    return defstruct("Fields", fields, rename=keys, gc=False) | None
