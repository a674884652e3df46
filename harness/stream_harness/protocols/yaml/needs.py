"""What a profile file needs of a trace, which is whatever its own keys name."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from stream_harness.model.needs import Needs
from stream_harness.protocols.yaml.fields import alternatives
from stream_harness.protocols.yaml.naming import opening_slot, resuming_request, slot_of
from stream_harness.protocols.yaml.schema import Description
from stream_harness.protocols.yaml.templates import STREAM, strings_in, tail_pattern

_FIELD = re.compile(r"(?<![\w./-])(?:header|query|body|data)\.[^\s{}:]+")
# The condition that a field is there, whatever it holds.
_PRESENT = "*"
# The settings that name a part of an event's structure. The others name its content.
_STRUCTURE = ("kind", "order", "key", "cursor", "stream", "by", "reason")


def needs_of(description: Description) -> Needs:
    document = msgspec.to_builtins(description)
    read: defaultdict[str, set[str]] = defaultdict(set)
    asks_for_usage = (f"body.{key}" for key in description.usage.only_with)
    for field in {*_fields_in(document), *_resume_fields(description), *asks_for_usage}:
        root, _, path = field.partition(".")
        read[root].add(path)
    return Needs(
        headers=frozenset(name.lower() for name in read["header"]),
        query=frozenset(read["query"]),
        paths=frozenset(_paths(description)),
        body=frozenset(".".join(_keys(path)) for path in read["body"]),
        values=frozenset(key for path in read["data"] for key in _keys(path)[-1:]),
        words=frozenset(_words_in(document)),
        texts=frozenset(key for text in description.text for key in _last_keys(text.whole)),
        fragments=frozenset(_fragments(description)),
    )


def _paths(description: Description) -> Iterator[str]:
    opening, again = description.request, resuming_request(description)
    for path in (opening.path, again.path, *(route.path for route in opening.also)):
        if path.strip("/"):
            yield f"{tail_pattern(path)}$"
    if description.resume and description.resume.stream.startswith("header."):
        # A header such as Location has the name in a path of its own.
        before, has_name, _ = again.path.partition("?")[0].partition(STREAM)
        if has_name and before.strip("/"):
            yield re.escape(before)


def _keys(path: str) -> list[str]:
    return [step for step in path.split(".") if step != "*" and not step.isdecimal()]


def _last_keys(fields: str) -> list[str]:
    return [key for field in _FIELD.findall(fields) for key in _keys(field)[-1:]]


def _fragments(description: Description) -> Iterator[tuple[str, str]]:
    for tools in description.tools:
        for fields, when in ((tools.delta, tools.delta_in), (tools.whole, tools.whole_in)):
            kinds = {str(choice.get("kind", "")) for choice in alternatives(when)} or {""}
            yield from ((key, kind) for key in _last_keys(fields) for kind in kinds)


def _fields_in(value: Any, setting: str = "") -> Iterator[str]:
    """The fields whose values are read: the keys of conditions, and those named in settings."""
    if isinstance(value, dict):
        for key, item in value.items():
            if item not in (_PRESENT, None):
                yield from _FIELD.findall(str(key))
            yield from _fields_in(item, key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _fields_in(item, setting)
    elif isinstance(value, str):
        for field in _FIELD.findall(value):
            if setting in _STRUCTURE or not field.startswith("data."):
                yield field


def _resume_fields(description: Description) -> Iterator[str]:
    """Where a request carries its cursor, names its stream, or asks for one that resumes."""
    if (resume := description.resume) is None:
        return
    if resume.carrier:
        carried = msgspec.structs.asdict(resume.carrier)
        yield from (f"{place}.{name}" for place, name in carried.items() if name)
    yield from (f"body.{key}" for key in resume.only_with)
    slots = opening_slot(description), slot_of(resuming_request(description), STREAM)
    yield from (slot.field for slot in slots if slot)


def _words_in(document: dict[str, Any]) -> Iterator[str]:
    for path, text in strings_in(document, ""):
        yield from (text, *re.split(r"[.| ]+", f"{path}.{text}"))
