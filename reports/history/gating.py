"""Installs a release and gates it. Both are kept under .peers/history/."""

import hashlib
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import msgspec

from history.bugs import Gate, Release
from history.servers import SERVERS
from releases import PEERS, ROOT
from stream_harness.model.verdict import Result

HOME = PEERS / "history"
_LONGEST_GATE_SECONDS = 1800
_installing: dict[Release, Lock] = defaultdict(Lock)


class NotGated(Exception):
    """The release could not be installed, or the gate gave no result."""


@cache
def harness_digest() -> str:
    """Changes with anything that could change a verdict."""
    digest = hashlib.sha256()
    for folder in ("harness", "scenarios", "fixtures/golden"):
        for path in sorted((ROOT / folder).rglob("*")):
            if path.suffix in (".py", ".mjs", ".yaml", ".jsonl"):
                digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def kept_result(gate: Gate, of_any_harness: bool) -> Result | None:
    pattern = f"{'*' if of_any_harness else harness_digest()}.json"
    kept = sorted((HOME / "results" / gate.name).glob(pattern), key=lambda p: p.stat().st_mtime)
    return msgspec.json.decode(kept[-1].read_bytes(), type=Result) if kept else None


def run_gate(gate: Gate) -> Result:
    home = installed(gate.release)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        if gate.server:
            options = stack.enter_context(SERVERS[gate.server](home))
        elif gate.release.registry == "npm":
            options = ["--client", gate.client, "--client-dir", str(home), "-k", gate.calls]
        else:
            python = str(home / "bin/python")
            options = ["--client", gate.client, "--client-python", python, "-k", gate.calls]
        command = [sys.executable, "-m", "stream_harness", "run", *options, "--json", "result.json"]
        said = _run(command, folder, check=False)
        if not (written := folder / "result.json").exists():
            raise NotGated(said)
        result = msgspec.json.decode(written.read_bytes(), type=Result)
        if not result.complete:
            raise NotGated(said)
        kept = HOME / "results" / gate.name / f"{harness_digest()}.json"
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(written, kept)
    return result


def installed(release: Release) -> Path:
    home = HOME / release.name
    with _installing[release]:
        if not (home / "installed").exists():
            shutil.rmtree(home, ignore_errors=True)
            home.mkdir(parents=True)
            for command in _install_commands(release, home):
                _run(command, home)
            (home / "installed").touch()
    return home


def _install_commands(release: Release, home: Path) -> list[list[str]]:
    if release.registry == "npm":
        quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        packages = [f"{release.package}@{release.version}", *release.beside]
        return [["npm", "install", "--prefix", str(home), *quietly, *packages]]
    packages = [f"{release.package}=={release.version}", *release.beside]
    if shutil.which("uv"):
        return [
            ["uv", "venv", "--quiet", "--python", sys.executable, str(home)],
            ["uv", "pip", "install", "--quiet", "--python", str(home), *packages],
        ]
    return [
        [sys.executable, "-m", "venv", str(home)],
        [str(home / "bin/python"), "-m", "pip", "install", "--quiet", *packages],
    ]


def _run(command: list[str], folder: Path, check: bool = True) -> str:
    """Returns the end of what it wrote to stderr."""
    try:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, timeout=_LONGEST_GATE_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise NotGated(str(error)) from None
    said = "\n".join(done.stderr.splitlines()[-8:])
    if check and done.returncode:
        raise NotGated(said)
    return said
