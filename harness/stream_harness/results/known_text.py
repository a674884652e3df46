"""Edits the text of a known-failures file, so that the user's comments and order survive."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from stream_harness.model.documents import convert, parse_documents, read_bytes, to_yaml
from stream_harness.model.errors import InputError
from stream_harness.results.known import KNOWN_FORMAT, KnownFailure, KnownFile

_PREAMBLE = """\
# Findings that do not fail the gate. Say why in `reason`.
# An entry whose `case` runs without showing it fails the gate, unless it is marked `race`.
"""
_COMMENT = re.compile(r"#.*")


def known_text(path: Path, old: list[KnownFailure], new: list[KnownFailure]) -> str:
    """`old` is what the file at `path` holds now, if there is one."""
    afresh = to_yaml(KnownFile(KNOWN_FORMAT, new))
    content = read_bytes(path) if path.is_file() else b""
    if not content:
        return _PREAMBLE + afresh
    text = content.decode(json.detect_encoding(content))
    line_end = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n").removesuffix("\n") + "\n"
    edited = _edited(text, old, new)
    if edited is None or not _holds(edited, new, path):
        # Flow style and aliases cannot be edited by the line, so their comments go to the top.
        edited = _comments_in(text) + afresh
    return edited.replace("\n", line_end)


def _edited(text: str, old: list[KnownFailure], new: list[KnownFailure]) -> str | None:
    root: Any = yaml.compose(text, yaml.SafeLoader)
    listing = next(value for key, value in root.value if key.value == "known")
    if not old or listing.flow_style or len(old) != len(listing.value):
        return None
    unwritten = {entry.id: entry for entry in new}
    margin = " " * listing.start_mark.column
    parts, position = [], 0
    for entry, node in zip(old, listing.value, strict=True):
        start, end = _lines_of(node, text)
        parts.append(text[position:start])
        position = end
        wanted = unwritten.pop(entry.id, None)
        if wanted == entry:
            parts.append(text[start:end])
        elif wanted:
            parts.append(indent(_comments_in(text[start:end]) + to_yaml([wanted]), margin))
    parts += (indent(to_yaml([entry]), margin) for entry in unwritten.values())
    return "".join([*parts, text[position:]])


def _lines_of(node: Any, text: str) -> tuple[int, int]:
    """Where the node's first line starts, and where its last line ends."""
    last = node
    while last.id != "scalar" and not last.flow_style:
        last = last.value[-1][1] if last.id == "mapping" else last.value[-1]
    start = text.rfind("\n", 0, node.start_mark.index) + 1
    last_character = start + len(text[start : last.end_mark.index].rstrip())
    return start, text.index("\n", last_character) + 1


def _comments_in(text: str) -> str:
    """Each on a line of its own. Comments are what lies between YAML's tokens."""
    comments, position = [], 0
    with suppress(yaml.YAMLError):
        tokens: Iterator[Any] = yaml.scan(text, yaml.SafeLoader)
        for token in tokens:
            comments += _COMMENT.findall(text, position, token.start_mark.index)
            position = max(position, token.end_mark.index)
    return "".join(f"{comment}\n" for comment in comments)


def _holds(text: str, entries: list[KnownFailure], path: Path) -> bool:
    try:
        written = convert(parse_documents(text.encode(), path)[0], KnownFile, path).known or []
    except InputError:
        return False
    return sorted(written, key=lambda entry: entry.id) == entries
