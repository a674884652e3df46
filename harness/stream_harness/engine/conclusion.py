"""From a tally to a result: evidence saved, known failures set aside, credentials hidden."""

import os
import re
from datetime import datetime
from functools import cache
from itertools import chain, count
from pathlib import Path
from tempfile import mkdtemp

import msgspec

from stream_harness.engine.privacy import redactor_for
from stream_harness.engine.reproduce import command_for, completed
from stream_harness.model.errors import HarnessError, InputError
from stream_harness.model.settings import Settings
from stream_harness.model.trace import FORMAT, Header
from stream_harness.model.verdict import Finding, Result
from stream_harness.model.writing import write_whole
from stream_harness.results.known import KnownFailure, read_known, settle
from stream_harness.results.known_writing import already_written, write_known
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Proof
from stream_harness.traces.files import write_trace
from stream_harness.traces.redaction import Redactor

# Fields of a result that hold only our own words, and those that hold ids, paths and commands.
_OUR_WORDS = ("verdict", "level", "blame", "rule", "outcome", "harm", "advice")
_NAMES = (
    *("id", "cause", "profile", "surface", "variants", "fault"),
    *("case", "scenario", "trace", "script", "reproduce", "where"),
)
_COMMANDS_WITH_TARGET = ("stream-harness run ", "stream-harness replay ")


class Conclusion(msgspec.Struct):
    """`proofs` holds, by finding id, the trace of the smallest case. It is not yet redacted."""

    result: Result
    proofs: dict[str, Proof]
    redactor: Redactor
    strict: bool = False
    # Raised only once the findings have been shown and the reports written.
    write_error: InputError | None = None
    # Where the evidence of its findings was saved, if any was.
    folder: Path | None = None


class Concluder:
    """Made before the run, so that a bad known-failures file stops it at once."""

    def __init__(self, settings: Settings, keeps_files: bool = True) -> None:
        self.settings = settings
        self.redactor = redactor_for(settings)
        wanted = settings.known and settings.known != settings.write_known
        self.known: list[KnownFailure] = read_known(Path(settings.known or "")) if wanted else []
        if settings.write_known:
            already_written(Path(settings.write_known))
        self._keeps_files = keeps_files
        self._folder: Path | None = None
        self._traces: dict[int, str] = {}

    def conclude(self, tally: Tally, complete: bool = True) -> Conclusion:
        proofs = tally.distinct_proofs()
        result = tally.result(proofs, complete)
        # A server's run has one long trace for many findings.
        for records in {id(proof.trial.records): proof.trial.records for proof in proofs}.values():
            for record in records:
                self.redactor.learn(record)
        for proof, finding in zip(proofs, result.findings, strict=True):
            try:
                if self._keeps_files:
                    self._keep(proof, finding)
            except HarnessError as error:
                result.notes.append(f"The evidence of some findings was not saved. {error}")
                break
        result = self._redacted(result)
        self._complete_commands(result.findings)
        write_error = None
        if self.settings.write_known and complete:
            try:
                self.known = write_known(Path(self.settings.write_known), result)
            except InputError as error:
                write_error = error
        settle(result, self.known, self.settings.strict)
        by_id = {finding.id: proof for finding, proof in zip(result.findings, proofs, strict=True)}
        if self._keeps_files:
            self._write_scripts(result, by_id)
        strict = self.settings.strict
        return Conclusion(result, by_id, self.redactor, strict, write_error, self._folder)

    def _write_scripts(self, result: Result, by_id: dict[str, Proof]) -> None:
        if not result.findings:
            return
        # Imported late, since a run that finds nothing needs no templates.
        from stream_harness.engine.scripts import ScriptWriter

        writer = ScriptWriter(
            self.settings, self.redactor, "capture" in result.subject, self._traces
        )
        writer.write(result.findings, by_id, lambda name: self._path(_slug(name)))

    def _redacted(self, result: Result) -> Result:
        text, name = cache(self.redactor.text), cache(self.redactor.name)

        def hidden(value: object, key: str = "") -> object:
            if isinstance(value, dict):
                return {inner: hidden(item, inner) for inner, item in value.items()}
            if isinstance(value, list | tuple):
                return [hidden(item, key) for item in value]
            if not isinstance(value, str) or key in _OUR_WORDS:
                return value
            if key in ("server", "gateway"):
                return self.redactor.url(value)
            return name(value) if key in _NAMES else text(value)

        cases, result.cases = result.cases, []
        result = msgspec.convert(hidden(msgspec.to_builtins(result)), Result)
        for case in cases:
            case.reason = case.reason and text(case.reason)
            case.findings = list(map(name, case.findings))
            # Only an incident's name can come from outside.
            case.name = text(case.name) if "capture" in result.subject else case.name
        result.cases = cases
        return result

    def _complete_commands(self, findings: list[Finding]) -> None:
        for finding in findings:
            if finding.reproduce.startswith(_COMMANDS_WITH_TARGET):
                save = self._save_private if self._keeps_files else None
                try:
                    finding.reproduce = completed(finding.reproduce, self.settings, save)
                except (HarnessError, OSError):
                    finding.reproduce = completed(finding.reproduce, self.settings, None)

    def _save_private(self, name: str, text: str) -> Path:
        path = self._path(name)
        write_whole(path, text)
        # Until now, the folder kept others out.
        path.chmod(0o600)
        return path

    def _path(self, name: str) -> Path:
        try:
            if self._folder is None:
                Path(self.settings.out).mkdir(parents=True, exist_ok=True)
                stamp = datetime.now().strftime("%Y%m%d-%H%M%S-")
                self._folder = Path(
                    self.settings.out, Path(mkdtemp(prefix=stamp, dir=self.settings.out)).name
                )
        except OSError as error:
            raise InputError(self.settings.out, f"cannot write there: {error.strerror}") from None
        return self._folder / name

    def _unused_path(self, stem: str, ending: str) -> Path:
        names = chain([stem], (f"{stem}.{number}" for number in count(2)))
        paths = (self._path(name + ending) for name in names)
        return next(path for path in paths if not os.path.exists(path))

    def _keep(self, proof: Proof, finding: Finding) -> None:
        trial, slug = proof.trial, _slug(finding.id)
        if trial.records:
            if id(trial.records) not in self._traces:
                path = self._unused_path(_slug(trial.name), ".jsonl")
                header = [] if isinstance(trial.records[0], Header) else [Header(FORMAT, "gate")]
                write_trace(path, [*header, *trial.records], self.redactor)
                self._traces[id(trial.records)] = str(path)
            finding.minimal.trace = self._traces[id(trial.records)]
        if trial.scenario and not trial.reproduce:
            from stream_harness.engine.scenarios import scenario_text

            path = self._path(f"{slug}.yaml")
            scenario = msgspec.structs.replace(
                trial.scenario, name=slug, about=finding.message, faults=list(proof.faults)
            )
            write_whole(path, scenario_text(scenario, self.redactor))
            finding.minimal.scenario = str(path)
            only = ["--scenario", str(path)]
            if trial.keyword:
                only += ["-k", trial.keyword]
            without = ("scenario", "sweep")
            finding.reproduce = command_for(self.settings, "run", *only, without=without)


def _slug(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name).strip("-")[:150]
