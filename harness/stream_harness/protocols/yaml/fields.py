"""Dotted names for the parts of an event or a request, and conditions on them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

from stream_harness.model.jsonvalue import UNREADABLE, as_list, as_object, parse
from stream_harness.model.trace import Request
from stream_harness.protocols.base import Event
from stream_harness.protocols.yaml.schema import When

Facts = dict[str, Any]
Condition = Callable[[Facts], bool]


class EventFacts(Facts):
    """`data` is parsed only if it is asked for. Where it is no JSON, it is the text."""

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
def _steps(name: str) -> tuple[str, list[str]]:
    root, *steps = name.split(".")
    return root, steps


def values_at(facts: Facts, name: str) -> list[Any]:
    """A step is a key, an index, or `*` for every item of a list. Null counts as absent."""
    root, steps = _steps(name)
    return _follow(facts[root], steps)


def _follow(value: Any, steps: list[str]) -> list[Any]:
    for at, step in enumerate(steps):
        if step == "*":
            return [one for item in as_list(value) for one in _follow(item, steps[at + 1 :])]
        value = value.get(step) if type(value) is dict else _item(value, step)
    return [] if value is None else [value]


def _item(value: Any, step: str) -> Any:
    is_index = isinstance(value, list) and step.isdecimal() and int(step) < len(value)
    return value[int(step)] if is_index else None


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
    return {key: one for key, one in changed.items() if key != steps[0] or one is not None}


def merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: merged(under.get(key), value) for key, value in over.items()}


def alternatives(when: When) -> Iterator[dict[str, Any]]:
    for one in when if isinstance(when, list) else [] if when is None else [when]:
        yield {"kind": one} if isinstance(one, str) else one


def condition(when: When, otherwise: bool = False) -> Condition:
    """`otherwise` is the answer where the file gives no condition."""
    if when is None:
        return lambda facts: otherwise
    choices = [
        [(name, _test(wanted)) for name, wanted in one.items()] for one in alternatives(when)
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
        tests = [_test(one) for one in wanted]
        return lambda found: any(test(found) for test in tests)
    if wanted is None:
        return lambda found: not found
    if wanted == "*":
        return bool
    if isinstance(wanted, str) and wanted.endswith("*"):
        return lambda found: any(isinstance(s, str) and s.startswith(wanted[:-1]) for s in found)
    return lambda found: wanted in found
