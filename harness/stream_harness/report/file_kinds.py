"""Tells an earlier output, which may be replaced, from a file that is the user's."""

import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from stream_harness.model.errors import HarnessError

_OPENING_BYTES = 4096
_ANY_KIND_SUFFIXES = ("", ".txt", ".out", ".log", ".tmp")


class FileKind(NamedTuple):
    """`opening` matches the start of such a file, as any release writes it."""

    name: str
    opening: bytes
    suffixes: tuple[str, ...]


_VERDICT = rb'\{\s*"format": \d+,\s*"verdict": "\w+",\s*'
RESULT = FileKind("a JSON result", _VERDICT + rb'"complete"', (".json",))
COMPARISON = FileKind("a JSON comparison", _VERDICT + rb'"old"', (".json",))
JUNIT = FileKind("a JUnit report", rb'<\?xml.*\s*<testsuites [^>]*"stream-harness"', (".xml",))
MARKDOWN = FileKind("a Markdown report", "## (✅|❌|⚠️) [A-Z]+".encode(), (".md", ".markdown"))
HTML = FileKind("an HTML report", rb"(?s)<!doctype .* stream-harness</title>", (".html", ".htm"))
TRACE = FileKind("a trace", rb'\{"type": ?"trace"', (".jsonl", ".ndjson", ".trace"))
# Any other YAML file was written by hand, and cannot be made again.
SCENARIO = FileKind("a scenario that was saved", rb"format: \d+\s+name:", ())
KNOWN = FileKind("a list of known failures", rb"(?ms).*^known:", (".yaml", ".yml", ".json"))


def is_of_kind(path: Path, kind: FileKind) -> bool:
    try:
        with path.open("rb") as file:
            return bool(re.match(kind.opening, file.read(_OPENING_BYTES)))
    except OSError:
        return False


def may_replace(path: Path, kind: FileKind) -> bool:
    if not os.path.isfile(path) or not path.stat().st_size or is_of_kind(path, kind):
        return True
    if Path(os.path.realpath(path)).suffix.lower() not in (*kind.suffixes, *_ANY_KIND_SUFFIXES):
        return False
    return not is_of_kind(path, RESULT) and not _is_capture(path)


def _is_capture(path: Path) -> bool:
    from stream_harness.captures.formats import format_in
    from stream_harness.captures.source import open_source

    with ExitStack() as files:
        try:
            return format_in(open_source(path, files, []).head) is not None
        except HarnessError:
            # A damaged archive, or a file that we may not read, is not ours to replace either.
            return True
