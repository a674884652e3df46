"""Tells an earlier output, which may be replaced, from a file that is the user's."""

import os
import re
from pathlib import Path
from typing import NamedTuple

_OPENING_BYTES = 4096


class FileKind(NamedTuple):
    """`opening` matches the start of such a file, as any release writes it."""

    name: str
    opening: bytes


_VERDICT = rb'\{\s*"format": ?\d+,\s*"verdict": ?"\w+",\s*'
RESULT = FileKind("a JSON result", _VERDICT + rb'"complete"')
COMPARISON = FileKind("a JSON comparison", _VERDICT + rb'"old"')
JUNIT = FileKind("a JUnit report", rb'<\?xml.*\s*<testsuites [^>]*"stream-harness"')
MARKDOWN = FileKind("a Markdown report", "## (✅|❌|⚠️) [A-Z]+".encode())
HTML = FileKind("an HTML report", rb"(?s)<!doctype .* stream-harness</title>")
TRACE = FileKind("a trace", rb'\{"type": ?"trace"')
SCENARIO = FileKind("a scenario that was saved", rb"format: \d+\s+name:")


def is_of_kind(path: Path, kind: FileKind) -> bool:
    try:
        with path.open("rb") as file:
            return bool(re.match(kind.opening, file.read(_OPENING_BYTES)))
    except OSError:
        return False


def may_replace(path: Path, kind: FileKind) -> bool:
    return not os.path.isfile(path) or not path.stat().st_size or is_of_kind(path, kind)
