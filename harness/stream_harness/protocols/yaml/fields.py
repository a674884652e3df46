"""Dotted names for the parts of an event or a request, and conditions on them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

from stream_harness.model.jsonvalue import UNREADABLE, as_object, dump, parse
from stream_harness.model.trace import Request
from stream_harness.protocols.base import Event
from stream_harness.protocols.yaml.schema import When

Facts = dict[str, Any]
Condition = Callable[[Facts], bool]


class EventFacts(Facts):
    """`data` is parsed only if it is asked for. Where it is no JSON, it is the text."""

    __slots__ = ("_data",)

    def __init__(self, event: Event) -> None:
        self["kind"], self._data = event.kind, event.data

    def __missing__(self, name: str) -> Any:
        value = parse(self._data)
        self[name] = self._data.decode(errors="replace").strip() if value is UNREADABLE else value
        return self[name]


class RequestFacts(Facts):
    def __init__(self, request: Request) -> None:
        self["method"], self["header"], self._request = request.method, request.headers, request

    def __missing__(self, name: str) -> Any:
        if name == "query":
            self[name] = dict(parse_qsl(self._request.url.partition("?")[2]))
        else:
            self[name] = as_object(parse(self._request.body))
        return self[name]


@cache
def fields_in(name: str) -> list[list[str]]:
    """The steps of each field in a name, where `|` parts fields of which any one will do."""
    return [field.strip().split(".") for field in name.split("|")]


def values_at(facts: Facts, name: str) -> list[Any]:
    """A step is a key, an index, or `*` for every item of a list. Null counts as absent."""
    # This runs several times for each event, so the usual steps make no call.
    for root, steps in _paths_of(name):
        value = facts[root]
        for step in steps:
            if type(value) is dict:
                value = value.get(step)
            elif value is None:
                break
            elif step == "*" and type(value) is list and len(value) == 1:
                value = value[0]
            elif found := _follow(facts[root], steps):
                return found
            else:
                break
        else:
            if value is not None:
                return [value]
    return []


@cache
def _paths_of(name: str) -> list[tuple[str, list[str]]]:
    return [(root, steps) for root, *steps in fields_in(name)]


def _follow(start: Any, steps: list[str]) -> list[Any]:
    values = [start]
    for step in steps:
        values = [part for value in values for part in _parts(value, step) if part is not None]
    return values


def _parts(value: Any, step: str) -> list[Any]:
    if type(value) is dict:
        return [value.get(step)]
    if type(value) is not list:
        return []
    if step == "*":
        return value
    return value[int(step) : int(step) + 1] if step.isdecimal() else []


def each_item(facts: Facts, name: str) -> list[Facts]:
    """The event once for each item that a `*` in the name stands for, as if that were the only one.

    Other fields with the same `*` then mean the same item.
    """
    for items in _lists_in(name):
        if len(values_at(facts, items)) > 1:
            return _each_item(facts, name)
    return [facts]


def _each_item(facts: Facts, name: str) -> list[Facts]:
    versions = [facts["data"]]
    for _, *steps in fields_in(name):
        versions = [narrow for data in versions for narrow in _narrowed(data, steps)]
    if len(versions) == 1:
        return [facts]
    return [{"kind": facts["kind"], "data": data} for data in versions]


@cache
def _lists_in(name: str) -> list[str]:
    """The name up to each of its `*`."""
    return sorted(
        {
            ".".join(steps[: at + 1])
            for steps in fields_in(name)
            for at, step in enumerate(steps)
            if step == "*"
        }
    )


def _narrowed(value: Any, steps: list[str]) -> list[Any]:
    if "*" not in steps:
        return [value]
    step, rest = steps[0], steps[1:]
    if step == "*" and isinstance(value, list) and value:
        return [[narrow] for item in value for narrow in _narrowed(item, rest)]
    if isinstance(value, dict) and step in value:
        inner = _narrowed(value[step], rest)
        return [value] if len(inner) == 1 else [value | {step: narrow} for narrow in inner]
    return [value]


def texts_at(facts: Facts, name: str) -> list[str]:
    return [value for value in values_at(facts, name) if isinstance(value, str)]


def identity(facts: Facts, by: list[str]) -> str:
    """What tells one text, part or choice from the others."""
    return dump([value_at(facts, name) for name in by]) if by else "[]"


def value_at(facts: Facts, name: str) -> Any:
    found = values_at(facts, name)
    return found[0] if found else None


def with_value(document: Any, steps: Sequence[str], value: Any) -> Any:
    """A copy with the field set, or without the field if `value` is None."""
    if not steps:
        return value
    changed = as_object(document) | {
        steps[0]: with_value(as_object(document).get(steps[0]), steps[1:], value)
    }
    return {key: item for key, item in changed.items() if key != steps[0] or item is not None}


def merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: merged(under.get(key), value) for key, value in over.items()}


def alternatives(when: When) -> Iterator[dict[str, Any]]:
    if when is None:
        return
    for alternative in when if isinstance(when, list) else [when]:
        yield {"kind": alternative} if isinstance(alternative, str) else alternative


def kinds_in(*conditions: When) -> frozenset[str] | None:
    """The kinds that the conditions name, if each names kinds and nothing else."""
    words = [word for when in conditions for word in (when if isinstance(when, list) else [when])]
    kinds = [word for word in words if isinstance(word, str) and "*" not in word]
    return frozenset(kinds) if len(kinds) == len(words) else None


def condition(when: When, otherwise: bool = False) -> Condition:
    """`otherwise` is the answer where the file gives no condition."""
    if when is None:
        return lambda facts: otherwise
    if (kinds := kinds_in(when)) is not None:
        # Most conditions only name kinds, and are asked of every event.
        return lambda facts: facts["kind"] in kinds
    choices = [
        [(name, _test(wanted)) for name, wanted in fields.items()] for fields in alternatives(when)
    ]

    def holds(facts: Facts) -> bool:
        for tests in choices:
            for name, test in tests:
                if not test(values_at(facts, name)):
                    break
            else:
                return True
        return False

    return holds


def _test(wanted: Any) -> Callable[[list[Any]], bool]:
    if isinstance(wanted, list):
        tests = [_test(value) for value in wanted]

        def passes_any(found: list[Any]) -> bool:
            for test in tests:  # noqa: SIM110 - `any` takes three times as long
                if test(found):
                    return True
            return False

        return passes_any
    if wanted is None:
        return lambda found: not found
    if wanted == "*":
        return bool
    if wanted == "?*":
        return any
    if isinstance(wanted, str) and wanted.endswith("*"):
        return lambda found: any(isinstance(s, str) and s.startswith(wanted[:-1]) for s in found)
    return lambda found: wanted in found
