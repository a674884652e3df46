"""Reads the YAML and JSON files that users write, and says exactly what is wrong with them."""

import json
import re
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect
import yaml

from stream_harness.model.errors import InputError, unknown
from stream_harness.model.limits import MAX_NESTING
from stream_harness.model.yaml_dialect import Dumper, Format1Loader, Loader

T = TypeVar("T")

MAX_DOCUMENT_BYTES = 64 << 20
_MAX_VALUES = 5_000_000
_DECLARES_FORMAT_1 = re.compile(rb"^format: 1\r?$", re.MULTILINE)
_ESCAPED_SURROGATE = re.compile(rb"\\u[dD][89abAB]")
_ACCIDENTS = {
    rb"^ *\t": "this line is indented with a tab; YAML takes only spaces",
    rb"^```": "this is a Markdown fence; remove those lines",
    rb"^[ -]*(?:[\w-]+:)?\xc2\xa0": "this line has a no-break space; type an ordinary one there",
}
_PATH_STEP = re.compile(r"\.([^.\[]+)|\[[^]]*\]")


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise InputError(path, f"it is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from None


def read_documents(path: Path) -> list[Any]:
    return parse_documents(read_bytes(path), path)


def parse_documents(content: bytes, path: Path) -> list[Any]:
    if _ESCAPED_SURROGATE.search(content):
        # JSON spells an emoji as a pair of escapes, which YAML 1.2 allows and PyYAML does not.
        with suppress(ValueError, RecursionError):
            content = json.dumps(json.loads(content), ensure_ascii=False).encode()
    loader = Format1Loader if _DECLARES_FORMAT_1.search(content) else Loader
    try:
        _check_size(path, content)
        documents = [value for value in yaml.load_all(content, loader) if value is not None]
    except yaml.MarkedYAMLError as error:
        raise InputError(path, *syntax_error(error, content)) from None
    except (yaml.YAMLError, ValueError, LookupError) as error:
        raise InputError(path, f"it is not YAML text: {str(error).splitlines()[0]}") from None
    if not documents:
        raise InputError(path, "the file is empty")
    return documents


def syntax_error(error: yaml.MarkedYAMLError, content: bytes) -> tuple[str, str]:
    """The cause and the place. PyYAML's own words do not name the usual accidents."""
    cause = f"{error.problem} {error.context or ''}".strip()
    if not error.problem_mark:
        return cause, ""
    last = error.problem_mark.line
    lines = content.splitlines()
    # The parser may notice only on the next line.
    for index in range(max(0, last - 1), min(last + 1, len(lines))):
        for pattern, accident in _ACCIDENTS.items():
            if re.search(pattern, lines[index]):
                return accident, f"line {index + 1}"
    return cause, f"line {last + 1}"


def _check_size(path: Path, content: bytes) -> None:
    """Aliases and nesting can make a small file stand for a huge value."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(content, Loader):
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, began = opened.pop()
            sizes[anchor] = total - began
        if len(opened) > MAX_NESTING or total > _MAX_VALUES:
            limits = f"{MAX_NESTING} levels or {_MAX_VALUES:,} values"
            place = f"line {event.start_mark.line + 1}" if event.start_mark else ""
            raise InputError(path, f"it is past the limit of {limits}", place)


def read_document(path: Path, kind: type[T], newest_format: int = 1) -> T:
    first, *rest = read_documents(path)
    if rest:
        raise InputError(path, "it holds more than one document")
    return convert(first, kind, path, newest_format)


def convert(value: Any, kind: type[T], path: object, newest_format: int = 1) -> T:
    version = value.get("format") if isinstance(value, dict) else None
    if isinstance(version, int) and version > newest_format:
        raise InputError(
            path, f"format {version} is newer than {newest_format}; upgrade stream-harness"
        )
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        place = place.rstrip("`")
        if found := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
            keys = {field.encode_name for field in _fields_of(_types_at(kind, place))}
            cause = unknown("key", found[1], keys)
        elif found := re.fullmatch(r"Invalid enum value '(.*)'", cause):
            options = (getattr(info, "values", ()) for info in _types_at(kind, place))
            cause = unknown("value", found[1], map(str, chain(*options)))
        elif cause.endswith("got `null`"):
            cause = f"it has no value; give one, or leave it out. {cause}"
        elif re.fullmatch(r"Expected `bool.*`, got `str`", cause):
            cause = "write true or false; in YAML 1.2, yes, no, on and off are text"
        raise InputError(path, cause.replace("`", "'"), place.strip(".")) from None


def _types_at(kind: type, place: str) -> list[Any]:
    """What is valid at a place such as `.resume.body` or `.runs[2]`."""
    inner: list[Any]
    types = _alternatives([msgspec.inspect.type_info(kind)])
    for step in _PATH_STEP.finditer(place):
        if key := step[1]:
            inner = [field.type for field in _fields_of(types) if field.encode_name == key]
        else:
            inner = [
                getattr(info, "item_type", getattr(info, "value_type", None)) for info in types
            ]
        types = _alternatives(inner)
    return types


def _alternatives(types: list[Any]) -> list[Any]:
    """Takes unions and annotations apart."""
    plain = []
    for info in types:
        if isinstance(info, msgspec.inspect.UnionType):
            plain += _alternatives(list(info.types))
        elif isinstance(info, msgspec.inspect.Metadata):
            plain += _alternatives([info.type])
        else:
            plain.append(info)
    return plain


def _fields_of(types: list[Any]) -> list[msgspec.inspect.Field]:
    return [field for info in types for field in getattr(info, "fields", ())]


def to_yaml(value: Any) -> str:
    return yaml.dump(msgspec.to_builtins(value), Dumper=Dumper, sort_keys=False, width=100)
