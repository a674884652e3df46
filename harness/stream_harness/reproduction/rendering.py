"""Fills a script's template. Every value goes in as a literal, so no text can become code."""

import json
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

Language = Literal["py", "mjs"]

_WIDTH = 96


class NoScript(Exception):
    """Says why a finding cannot have a script."""


@dataclass(frozen=True)
class Script:
    language: Language
    text: str


def literal(value: Any, language: Language = "py") -> str:
    """A JSON-like value as source code, in ASCII. A long list or dict gets a line for each item."""
    text = _inline(value, language)
    if len(text) <= _WIDTH or not isinstance(value, list | dict):
        return text
    if isinstance(value, list):
        items = [_inline(item, language) for item in value]
    else:
        items = [_inline({key: item}, language)[1:-1] for key, item in value.items()]
    return text[0] + "".join(f"\n    {item}," for item in items) + "\n" + text[-1]


def _inline(value: Any, language: Language) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        raise NoScript("the stream holds a number that is not finite")
    return ascii(value) if language == "py" else json.dumps(value)


@cache
def _environment(language: Language) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["literal"] = lambda value: literal(value, language)
    return environment


def render(template: str, language: Language, **values: Any) -> Script:
    text = _environment(language).get_template(f"{template}.{language}.jinja").render(values)
    return Script(language, text)


def render_file(path: Path, language: Language, **values: Any) -> str:
    """The part of a script that a driver or a protocol supplies."""
    return _template_in(path, language).render(values).strip()


@cache
def _template_in(path: Path, language: Language) -> Template:
    return _environment(language).from_string(path.read_text("utf-8"))
