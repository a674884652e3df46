"""A fault's three forms: the text of a command line, the plain dict, and the checked object."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

import msgspec

from stream_harness.faults.base import Fault
from stream_harness.faults.registry import FAULTS
from stream_harness.model.errors import UsageError, unknown
from stream_harness.model.extensions import load_extensions
from stream_harness.model.trace import FaultSpec

_SETTING = re.compile(r'\s*([^=,\s]+)\s*=("(?:[^"\\]|\\.)*"|[^,]*)(?:,|\Z)')
_SCALAR = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?")
# A value such as 7 is text under these keys.
_TEXT_KEYS = ("request", "subscription", "kind", "id")
_as_json = json.JSONEncoder(ensure_ascii=False, default=str, skipkeys=True).encode


def parse_fault(text: str) -> FaultSpec:
    """Reads `name:key=value,...`. A value that holds a comma is written as a JSON string."""
    name, _, settings = text.partition(":")
    spec: FaultSpec = {"fault": name.strip()}
    position = 0
    while position < len(settings):
        if not (setting := _SETTING.match(settings, position)):
            raise UsageError(f"fault {text!r}: expected key=value at {settings[position:]!r}")
        key = setting[1]
        if key in spec:
            raise UsageError(f"fault {text!r}: {key!r} is given twice")
        try:
            spec[key] = _parse_value(key, setting[2].strip())
        except ValueError:
            raise UsageError(f"fault {text!r}: {key!r} is not a valid JSON string") from None
        position = setting.end()
    build_fault(spec)
    return spec


def _parse_value(key: str, text: str) -> Any:
    if text.startswith('"') or (key not in _TEXT_KEYS and _SCALAR.fullmatch(text)):
        return json.loads(text)
    return text


def format_fault(spec: FaultSpec) -> str:
    """The inverse of `parse_fault`."""
    settings = [
        f"{key}={_format_value(key, value)}"
        for key, value in spec.items()
        if key != "fault" and value is not None
    ]
    return f"{spec['fault']}:{','.join(settings)}" if settings else str(spec["fault"])


def _format_value(key: str, value: object) -> str:
    if isinstance(value, str) and value.isprintable() and value == value.strip():
        plain = "," not in value and not value.startswith('"')
        if plain and _parse_value(key, value) == value:
            return value
    return json.dumps(value)


def does_nothing(spec: FaultSpec) -> bool:
    try:
        return build_fault(spec).does_nothing
    except UsageError:
        # A result may name a fault that is not installed here.
        return False


def build_fault(spec: FaultSpec) -> Fault:
    settings = dict(spec)
    name = settings.pop("fault", None)
    if not isinstance(name, str):
        raise UsageError("a fault needs the key 'fault', with its name")
    if name not in FAULTS:
        load_extensions()
    if name not in FAULTS:
        raise UsageError(unknown("fault", name, FAULTS))
    fault = FAULTS[name]
    for key in settings:
        if key not in fault.__struct_fields__:
            raise UsageError(f"fault {name}: {unknown('key', str(key), fault.__struct_fields__)}")
    try:
        # What is not Unicode text could not be written to a trace.
        _as_json(settings).encode()
        return msgspec.convert(settings, fault)
    except UnicodeError:
        raise UsageError(f"fault {name}: a value holds half a surrogate pair") from None
    except msgspec.ValidationError as error:
        raise UsageError(f"fault {name}: {_explain(str(error), fault, settings)}") from None


def _explain(error: str, fault: type[Fault], settings: FaultSpec) -> str:
    cause, _, path = error.partition(" - at `$.")
    field = next((f for f in msgspec.structs.fields(fault) if f"{f.name}`" == path), None)
    if field is None:
        return error
    value = settings[field.name]
    parts = list(_parts(field.type))
    words = [word for part in parts if get_origin(part) is Literal for word in get_args(part)]
    if words and isinstance(value, str):
        return unknown(
            f"{field.name!r} value", value, [*words, "a number"] if int in parts else words
        )
    notes = [part.description for part in parts if isinstance(part, msgspec.Meta)]
    meaning = "".join(f" ({note})" for note in notes if note)
    cause = cause.replace("`", "").replace(" | null", "")
    return f"{field.name!r}{meaning} cannot be {value!r}: {cause[0].lower()}{cause[1:]}"


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)
