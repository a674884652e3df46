"""Chooses, for each cause, the script that shows it without the harness."""

from collections.abc import Callable, Sequence
from pathlib import Path

from stream_harness.engine.configuration import headers_of
from stream_harness.model.errors import HarnessError
from stream_harness.model.settings import Settings
from stream_harness.model.trace import Call, Record
from stream_harness.model.verdict import Finding
from stream_harness.model.writing import write_whole
from stream_harness.reproduction.client import client_script
from stream_harness.reproduction.rendering import NoScript, Script
from stream_harness.reproduction.server import Setup, server_script
from stream_harness.results.causes import causes_of
from stream_harness.results.tally import Cause
from stream_harness.rules.evidence import Evidence
from stream_harness.traces.redaction import Redactor

# Of a cause's findings, so many are tried.
_MOST_TRIED = 12
_MOST_SCRIPTS = 60
_MOST_CHARACTERS = 300_000


class ScriptWriter:
    def __init__(self, settings: Settings, redactor: Redactor, is_of_capture: bool) -> None:
        self.settings, self.redactor, self.is_of_capture = settings, redactor, is_of_capture

    def write(
        self, findings: list[Finding], causes: dict[str, Cause], path_for: Callable[[str], Path]
    ) -> None:
        """Sets each finding's `script`, or else its `no_script`."""
        for number, members in enumerate(causes_of(findings), 1):
            script_path = reason = ""
            try:
                if number > _MOST_SCRIPTS:
                    raise NoScript(f"only the first {_MOST_SCRIPTS} causes get one")
                script = self._first_possible([(member, causes[member.id]) for member in members])
                path = path_for(f"bug-{number}-{members[0].rule}.{script.language}")
                write_whole(path, script.text)
                script_path = self.redactor.name(str(path))
            except (NoScript, HarnessError) as refusal:
                reason = self.redactor.text(str(refusal))
            for member in members:
                member.script, member.no_script = script_path, reason

    def _first_possible(self, findings: Sequence[tuple[Finding, Cause]]) -> Script:
        """That of the first finding that can have one, or else `NoScript` with the reason."""
        refusals = []
        for finding, cause in findings[:_MOST_TRIED]:
            try:
                script = self._script(finding, cause)
                if len(script.text) > _MOST_CHARACTERS:
                    raise NoScript("the stream is too large for a script")
                return script
            except NoScript as refusal:
                refusals.append(refusal)
            except Exception as error:
                # The verdict must not be lost over an aid.
                refusals.append(NoScript(f"the harness failed to write it: {type(error).__name__}"))
        raise refusals[0]

    def _script(self, finding: Finding, cause: Cause) -> Script:
        is_of_server = finding.blame == "server" and self.settings.has_target
        if finding.blame != "client" and (self.is_of_capture or not is_of_server):
            raise NoScript("there is no server or client that a script could call")
        records = self._redacted(cause.trial.records)
        evidence = Evidence(records, self.redactor.profiles)
        if finding.blame == "client":
            return client_script(finding, evidence, records)
        if self.settings.deploy or self.settings.replica_count > 1:
            raise NoScript("a script cannot start, stop or choose among the server's processes")
        conn = cause.violation.conn
        script = server_script(finding, evidence, conn, cause.trial.records, self._setup())
        if self.redactor.name(script.text) != script.text:
            raise NoScript("the request in the profile may hold a secret")
        return script

    def _redacted(self, records: Sequence[Record]) -> list[Record]:
        redacted = list(self.redactor.records(records))
        settings = self.settings
        if settings.has_target or settings.input or settings.workload or self.is_of_capture:
            return redacted
        # Against the embedded server the input is our own, and a client may insist on its form.
        calls = (record for record in records if isinstance(record, Call))
        own_input = next((call.arguments.get("input") for call in calls), None)
        for record in redacted:
            if isinstance(record, Call):
                record.arguments["input"] = own_input
        return redacted

    def _setup(self) -> Setup:
        settings = self.settings
        url = settings.first_target_url
        # A URL with a login or a query has to be given again.
        is_plain = not set("@?#") & set(url) and self.redactor.url(url) == url
        has_input = settings.input is not None or bool(settings.workload)
        return Setup(url if is_plain else "", list(headers_of(settings)), has_input)
