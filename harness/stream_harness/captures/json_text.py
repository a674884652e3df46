"""Takes JSON text apart and spells it again, even if it is cut short or corrupt.

A stream has few layouts and many values. So a text is split in one step into its values and the
stretches between them, and only a new layout is looked at closely.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_STRING = r'"[^"\\]*+(?:\\.?[^"\\]*+)*+'
_PUNCTUATION = r"\s{}\[\],:"
_WORD = rf'[^"{_PUNCTUATION}]++'
# Punctuation and keys, then a string, a number or a bare word.
_STRETCH_AND_VALUE = re.compile(
    rf'((?:[{_PUNCTUATION}]++|{_STRING}"(?=\s*:))*+)({_STRING}"?|{_WORD}|\Z)', re.S
)
KEY = re.compile(rf'{_STRING}"', re.S)
_KEY_OR_BRACKET = re.compile(rf'{_STRING}"|[{{}}\[\]]', re.S)
_QUOTED = re.compile(rf'({_STRING})("?)', re.S)
_ESCAPE = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}"
_CHARACTER = re.compile(_ESCAPE + r'|\\["\\/bfnrt]|.', re.S)
_CUT_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*+(\\u[0-9a-fA-F]{0,3})\Z")
# To compile the pattern of a layout costs about as much as to split so many texts without it.
_WORTH_A_PATTERN = 500


@dataclass(slots=True)
class Container:
    """An object or an array. `key` is the name that it stands under; array items inherit it."""

    parent: "Container | None"
    key: str
    # Each key, with the place among the text's values at which its own begins.
    members: dict[str, int] = field(default_factory=dict)

    def ancestry(self) -> Iterator["Container"]:
        container: Container | None = self
        while container:
            yield container
            container = container.parent


def split(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The stretches, and the value after each. The last value is empty."""
    stretches, values = zip(*_STRETCH_AND_VALUE.findall(text), strict=True)
    return stretches, values


class Splitter:
    """Gives what `split` does, and is quicker for a layout that keeps coming."""

    def __init__(self) -> None:
        self._times: Counter[tuple[str, ...]] = Counter()
        self._usual: tuple[str, ...] = ()
        self._pattern: re.Pattern[str] | None = None

    def split(self, text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        if self._pattern and (found := self._pattern.fullmatch(text)):
            return self._usual, found.groups()
        stretches, values = split(text)
        self._times[stretches] += 1
        if self._times[stretches] % _WORTH_A_PATTERN == 0:
            parts = map("{}({})".format, map(re.escape, stretches), map(_form_of, values))
            self._usual, self._pattern = stretches, re.compile("".join(parts), re.S)
        return stretches, values


def _form_of(value: str) -> str:
    """The pattern for values of its kind: a string, a word, or the nothing at a text's end."""
    if not value:
        return ""
    return f'{_STRING}"' if value.startswith('"') else _WORD


def places(stretches: Sequence[str]) -> list[tuple[str, Container]]:
    """For the value after each stretch, the key that it stands under and what holds it."""
    container, key, found = Container(None, ""), "", []
    for at, stretch in enumerate(stretches):
        for token in _KEY_OR_BRACKET.findall(stretch):
            if token in "{[":
                container = Container(container, key)
            elif token in "}]":
                key, container = container.key, container.parent or container
            else:
                key = token[1:-1]
                container.members[key] = at
        found.append((key, container))
    return found


def unquoted(value: str) -> tuple[str, str, str]:
    """The opening quote, the text as it is spelled, and the closing quote. Any may be empty."""
    if quoted := _QUOTED.fullmatch(value):
        return '"', quoted[1][1:], quoted[2]
    return "", value, ""


def unescaped(raw: str) -> str:
    if "\\" not in raw:
        return raw
    return "".join(map(_character, _CHARACTER.findall(raw)))


def _character(spelling: str) -> str:
    return spelling if len(spelling) == 1 else str(json.loads(f'"{spelling}"'))


def respelled(raw: str, text: str) -> str:
    """`text` with the escapes that `raw` has. Both hold as many characters, as wide."""
    if "\\" not in raw:
        return text
    spelled = []
    for old, new in zip(_CHARACTER.findall(raw), text, strict=True):
        if len(old) == 1:
            spelled.append(new)
        elif len(old) == 2:
            spelled.append(old)
        else:
            spelled.append(f"\\u{ord(new):04x}" if len(old) == 6 else json.dumps(new)[1:-1])
    if cut := _CUT_ESCAPE.search(raw, max(0, len(raw) - 16)):
        return "".join(spelled)[: cut.start(1)] + "\\u000"[: len(cut[1])]
    return "".join(spelled)
