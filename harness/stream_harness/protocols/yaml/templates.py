"""The placeholders that a profile's requests can hold."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from stream_harness.protocols.yaml.fields import value_at

# The name of the stream that a request resumes.
STREAM = "{stream}"
# A fresh id for each run.
UNIQUE = "{unique}"
_AS_BASE64 = ":base64"
_BODY_FIELD = re.compile(r"\{(body\.[^{}]+)\}")


def filled(template: Any, placeholder: str, value: str) -> Any:
    """A copy of a JSON value, with the placeholder replaced in each of its strings."""
    if isinstance(template, dict):
        return {key: filled(item, placeholder, value) for key, item in template.items()}
    if isinstance(template, list):
        return [filled(item, placeholder, value) for item in template]
    return template.replace(placeholder, value) if isinstance(template, str) else template


def quoting_body(template: str, body: Any) -> str:
    """The text with each `{body.FIELD}` filled, in a form that is safe in a URL or a header."""

    def fill(found: re.Match[str]) -> str:
        field = found[1].removesuffix(_AS_BASE64)
        value = str(value_at({"body": body}, field))
        return quote(value) if field == found[1] else _base64_where_needed(value)

    return _BODY_FIELD.sub(fill, template)


def _base64_where_needed(value: str) -> str:
    """MCP's way with a value that a header could not hold, or that looks encoded already."""
    is_plain = value.isascii() and value.isprintable() and value == value.strip()
    if is_plain and not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    return f"=?base64?{b64encode(value.encode()).decode()}?="


def strings_in(value: Any, field: str) -> Iterator[tuple[str, str]]:
    """Each string inside a JSON value, with its dotted name under `field`."""
    if isinstance(value, str):
        yield field, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings_in(item, f"{field}.{key}")


def path_pattern(path: str) -> re.Pattern[str]:
    """Matches a URL's path under any base, which is the group `base`."""
    return re.compile(f"(?P<base>.*?){tail_pattern(path)}")


def tail_pattern(path: str) -> str:
    """Matches what follows the base."""
    tail = re.escape(path.partition("?")[0].rstrip("/"))
    return re.sub(r"\\\{[^{}]+\\\}|\\\*", "[^/]+", tail) + "/?"


def longest_literal(path: str) -> str:
    """The longest text that every URL of this path contains."""
    literals = re.split(r"\{[^{}]+\}|\*", path.partition("?")[0].rstrip("/"))
    return max(literals, key=len)
