"""The rows of bugs.yaml, and the releases that they name."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from stream_harness.model.verdict import Finding, Result


class Release(Struct, frozen=True):
    registry: str
    package: str
    version: str
    beside: tuple[str, ...]

    @property
    def name(self) -> str:
        return as_file_name("+".join((self.registry, self.package, self.version, *self.beside)))


class Gate(Struct, frozen=True):
    """One run of the harness, which several bugs may share."""

    release: Release
    client: str
    server: str
    calls: str

    @property
    def name(self) -> str:
        return f"{self.release.name}+{as_file_name(self.calls or self.server)}"


class Bug(Struct, kw_only=True, forbid_unknown_fields=True):
    """bugs.yaml describes each key."""

    bug: str
    package: str
    registry: Literal["pypi", "npm"] = "pypi"
    beside: tuple[str, ...] = ()
    buggy: str
    fixed: str = ""
    client: str = ""
    server: str = ""
    calls: str = ""
    source: str = ""
    expects: list[str]
    in_case: str = "*"
    blind: bool = False
    missed_at_first: bool = False
    note: str = ""

    def gate(self, version: str) -> Gate:
        release = Release(self.registry, self.package, version, self.beside)
        return Gate(release, self.client, self.server, self.calls)

    @property
    def gates(self) -> list[Gate]:
        return [self.gate(version) for version in (self.buggy, self.fixed) if version]

    def findings_in(self, result: Result) -> list[Finding]:
        cases = (case for case in result.cases if fnmatchcase(case.name, self.in_case))
        shown = {id for case in cases for id in case.findings}
        return [
            finding
            for finding in result.findings
            if finding.id in shown and any(fnmatchcase(finding.id, glob) for glob in self.expects)
        ]


def as_file_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", text)


def read_bugs() -> list[Bug]:
    return msgspec.yaml.decode(Path(__file__).with_name("bugs.yaml").read_bytes(), type=list[Bug])
