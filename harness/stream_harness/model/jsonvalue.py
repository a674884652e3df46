"""JSON from a peer, which may be anything."""

from typing import Any

import msgspec

from stream_harness.model.errors import LimitError

UNREADABLE: Any = object()


def parse(text: bytes | str | None) -> Any:
    """The value, or UNREADABLE."""
    try:
        return msgspec.json.decode(text or b"")
    except (msgspec.DecodeError, UnicodeError):
        return UNREADABLE
    except RecursionError:
        raise LimitError("JSON is nested too deeply") from None


def value_or_text(data: bytes) -> Any:
    """The value, or the text where it is no JSON."""
    value = parse(data)
    return data.decode(errors="replace") if value is UNREADABLE else value


def parse_object(text: bytes | str | None) -> dict[str, Any]:
    return as_object(parse(text))


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def dump(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def difference(expected: Any, seen: Any, path: str = "") -> tuple[str, Any, Any] | None:
    """The first place where two values differ, with what each has there."""
    pairs: list[tuple[str, Any, Any]]
    if isinstance(expected, dict) and isinstance(seen, dict):
        pairs = [
            (f"{path}.{key}".lstrip("."), expected.get(key), seen.get(key))
            for key in expected | seen
        ]
    elif isinstance(expected, list) and isinstance(seen, list) and len(expected) == len(seen):
        pairs = [(f"{path}[{at}]", expected[at], seen[at]) for at in range(len(seen))]
    else:
        return None if expected == seen else (path, expected, seen)
    return next(filter(None, (difference(left, right, at) for at, left, right in pairs)), None)
