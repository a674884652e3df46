"""Tells the cases apart at the provider, by a word that survives the trip through a gateway."""

import re
from secrets import choice
from string import ascii_lowercase
from typing import Any

from msgspec.structs import replace

from stream_harness.model.jsonvalue import dump, parse
from stream_harness.model.trace import Request

# Letters alone, so that no encoding changes it and no filter takes it for a key or a number.
_PREFIX, _LETTERS = "harnesscase", 10
_MARK = re.compile(f"{_PREFIX}[a-z]{{{_LETTERS}}}")
MARK_HEADER = "x-stream-harness-probe"
_PARAMETER = "stream_harness"
_PROMPT_KEYS = ("content", "text", "input", "prompt", "message", "query", "question")


def new_mark() -> str:
    return _PREFIX + "".join(choice(ascii_lowercase) for _ in range(_LETTERS))


def with_header(request: Request, mark: str) -> Request:
    return replace(request, headers=request.headers | {MARK_HEADER: mark})


def marked(request: Request, mark: str) -> Request:
    """The mark goes in a header, and in the prompt or, where there is none, in the query."""
    request = with_header(request, mark)
    body = parse(request.body)
    if places := _prompts_in(body):
        holder, key = places[-1]
        holder[key] += f" {mark}"
        return replace(request, body=dump(body))
    joint = "&" if "?" in request.url else "?"
    return replace(request, url=f"{request.url}{joint}{_PARAMETER}={mark}")


def _prompts_in(value: Any) -> list[tuple[dict[str, Any], str]]:
    if isinstance(value, list):
        return [place for item in value for place in _prompts_in(item)]
    places = []
    for key, item in value.items() if isinstance(value, dict) else ():
        if key in _PROMPT_KEYS and isinstance(item, str):
            places.append((value, key))
        else:
            places += _prompts_in(item)
    return places


def mark_in(request: Request) -> str:
    """Empty for a request that is not ours."""
    for text in (request.headers.get(MARK_HEADER, ""), request.url, request.body or ""):
        if found := _MARK.search(text):
            return found[0]
    return ""
