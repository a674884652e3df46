"""Reads the YAML and JSON files that users write, and says exactly what is wrong with them."""

import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect
import yaml

from stream_harness.model.errors import InputError, unknown
from stream_harness.model.limits import MAX_NESTING

T = TypeVar("T")

MAX_DOCUMENT_BYTES = 64 << 20
_MAX_VALUES = 5_000_000


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen: set[str] = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and (key.value in seen or seen.add(key.value)):  # type: ignore[func-returns-value]
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


# A date stays the text that was written, as it would in JSON.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise InputError(path, f"it is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from None


def read_documents(path: Path) -> list[Any]:
    content = read_bytes(path)
    try:
        _check_size(path, content)
        documents = [one for one in yaml.load_all(content, _Loader) if one is not None]
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(path, f"{error.problem} {error.context or ''}".strip(), place) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(path, f"it is not YAML text: {str(error).splitlines()[0]}") from None
    if not documents:
        raise InputError(path, "the file is empty")
    return documents


def _check_size(path: Path, content: bytes) -> None:
    """Aliases and nesting can make a small file stand for a huge value."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(content, _Loader):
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
        if found := re.fullmatch(r"Object contains unknown field `(.*)`", cause):
            cause = unknown("key", found[1], _keys_of(msgspec.inspect.type_info(kind)))
        raise InputError(path, cause.replace("`", "'"), place.strip(".`")) from None


def _keys_of(info: Any) -> set[str]:
    fields = getattr(info, "fields", ())
    inner = [field.type for field in fields] + list(getattr(info, "types", ()))
    inner += [info.item_type] if hasattr(info, "item_type") else []
    return {field.encode_name for field in fields}.union(*map(_keys_of, inner))


def to_yaml(value: Any) -> str:
    return yaml.safe_dump(msgspec.to_builtins(value), sort_keys=False, width=100)
