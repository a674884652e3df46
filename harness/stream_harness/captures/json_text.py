"""Finds and rewrites the strings of JSON text in place, even if it is cut short or corrupt."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

_TOKEN = re.compile(r'"(?P<string>(?:[^"\\]|\\.?)*+)"?|[{}\[\],:]|(?P<bare>[^\s"{}\[\],:]+)', re.S)
_LITERAL = re.compile(r"-?(?:\d[\d.eE+-]*)?|t(?:r(?:ue?)?)?|f(?:a(?:l(?:se?)?)?)?|n(?:u(?:ll?)?)?")
_ESCAPE = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}"
_CHARACTER = re.compile(_ESCAPE + r'|\\["\\/bfnrt]|.', re.S)
_CUT_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*+(\\u[0-9a-fA-F]{0,3})\Z")


@dataclass(slots=True)
class Container:
    """An object or an array. `key` is the name that it stands under; array items inherit it."""

    parent: "Container | None"
    key: str
    is_object: bool
    members: dict[str, str] = field(default_factory=dict)

    def ancestry(self) -> Iterator["Container"]:
        container: Container | None = self
        while container:
            yield container
            container = container.parent


@dataclass(slots=True)
class Leaf:
    """A string value without its quotes, or a bare word that is not JSON."""

    start: int
    raw: str
    key: str
    container: Container


def leaves(text: str) -> tuple[Container, list[Leaf]]:
    """The outermost container, and every leaf. Containers know their scalar members."""
    root = container = Container(None, "", is_object=False)
    found: list[Leaf] = []
    key, wants_key = "", False
    for token in _TOKEN.finditer(text):
        kind, mark = token.lastgroup, token[0]
        if kind == "string" and wants_key and _is_key(token, text):
            key, wants_key = token[kind], False
            container.members[key] = ""
        elif kind:
            if container.is_object:
                container.members[key] = token[kind]
            if kind == "string" or not _LITERAL.fullmatch(mark):
                found.append(Leaf(token.start(kind), token[kind], key, container))
        elif mark in "{[":
            wants_key = mark == "{"
            container = Container(container, key, wants_key)
            root = root if root.parent else container
        elif mark in "}]":
            key, container, wants_key = container.key, container.parent or container, False
        elif mark == ",":
            wants_key = container.is_object
    return root, found


def _is_key(token: re.Match[str], text: str) -> bool:
    return text[token.end() : token.end() + 16].lstrip()[:1] in (":", "")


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


def rewritten(text: str, found: list[Leaf], change: Callable[[Leaf, str], str]) -> str:
    """`change` is given each leaf with its unescaped text."""
    parts: list[str] = []
    position = 0
    for leaf in found:
        old = unescaped(leaf.raw)
        if (new := change(leaf, old)) != old:
            parts += text[position : leaf.start], respelled(leaf.raw, new)
            position = leaf.start + len(leaf.raw)
    return "".join([*parts, text[position:]])
