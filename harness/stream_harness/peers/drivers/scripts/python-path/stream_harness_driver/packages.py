"""Imports the client, and says what is wrong if it is missing or too old."""

import re
import sys
from functools import cache
from importlib import import_module, metadata
from typing import Any, NamedTuple

_UNKNOWN = "unknown"


class Package(NamedTuple):
    name: str
    version: str
    module: str


loaded: list[Package] = []


def load(module: str, package: str = "", since: str = "") -> Any:
    """Imports the client's module, whose sleeps are then shortened.

    `package` is the name that pip knows it by, and `since` the oldest release that will do.
    """
    package = package or module.partition(".")[0]
    try:
        version = metadata.version(package)
    except metadata.PackageNotFoundError:
        version = _UNKNOWN
    if version != _UNKNOWN and _numbers(version) < _numbers(since):
        sys.exit(f"{package} {version} is too old: this driver needs {since} or later.")
    loaded.append(Package(package, version, module))
    is_loaded.cache_clear()
    try:
        return import_module(module)
    except ImportError as error:
        if version != _UNKNOWN:
            sys.exit(f"{package} {version} is installed, but `import {module}` fails: {error}")
        sys.exit(f"{error}: run `{sys.executable} -m pip install {package}`.")


@cache
def is_loaded(module: str) -> bool:
    """Whether this module is a part of the client."""
    return any(f"{module}.".startswith(f"{package.module}.") for package in loaded)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
