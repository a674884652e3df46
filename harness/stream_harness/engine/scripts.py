"""Chooses, for each cause, the script that shows it without the harness."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from stream_harness.engine.configuration import headers_of
from stream_harness.engine.gateway.marks import mark_in
from stream_harness.model.errors import HarnessError
from stream_harness.model.settings import Settings
from stream_harness.model.trace import Call, Record, Request
from stream_harness.model.verdict import Finding
from stream_harness.model.writing import write_whole
from stream_harness.reproduction.client import client_script
from stream_harness.reproduction.gateway import gateway_script
from stream_harness.reproduction.rendering import NoScript, Script
from stream_harness.reproduction.server import Setup, server_script
from stream_harness.results.causes import causes_of
from stream_harness.results.trials import Proof
from stream_harness.rules.evidence import Evidence
from stream_harness.traces.files import read_trace
from stream_harness.traces.redaction import Redactor

# Of a cause's findings, so many are tried.
_MOST_TRIED = 12
_MOST_SCRIPTS = 60
_MOST_CHARACTERS = 300_000


class ScriptWriter:
    """`saved` has the file of each trace that was written, by the `id` of its records."""

    def __init__(
        self, settings: Settings, redactor: Redactor, is_of_capture: bool, saved: Mapping[int, str]
    ) -> None:
        self._saved = saved
        self.settings, self.redactor, self.is_of_capture = settings, redactor, is_of_capture
        # A server's run has one long trace for many findings.
        self._traces: dict[int, tuple[list[Record], Evidence]] = {}

    def write(
        self, findings: list[Finding], proofs: dict[str, Proof], path_for: Callable[[str], Path]
    ) -> None:
        """Sets each finding's `script`, or else its `no_script`."""
        for number, members in enumerate(causes_of(findings), 1):
            script_path = reason = ""
            try:
                if number > _MOST_SCRIPTS:
                    raise NoScript(f"only the first {_MOST_SCRIPTS} causes get one")
                script = self._first_possible([(member, proofs[member.id]) for member in members])
                path = path_for(f"bug-{number}-{members[0].rule}.{script.language}")
                write_whole(path, script.text)
                script_path = self.redactor.name(str(path))
            except (NoScript, HarnessError) as refusal:
                reason = self.redactor.text(str(refusal))
            for member in members:
                member.script, member.no_script = script_path, reason

    def _first_possible(self, findings: Sequence[tuple[Finding, Proof]]) -> Script:
        """That of the first finding that can have one, or else `NoScript` with the reason."""
        refusals = []
        for finding, proof in findings[:_MOST_TRIED]:
            try:
                script = self._script(finding, proof)
                if len(script.text) > _MOST_CHARACTERS:
                    raise NoScript("the stream is too large for a script")
                return script
            except NoScript as refusal:
                refusals.append(refusal)
            except Exception as error:
                # The verdict must not be lost over an aid.
                refusals.append(NoScript(f"the harness failed to write it: {type(error).__name__}"))
        raise refusals[0]

    def _script(self, finding: Finding, proof: Proof) -> Script:
        settings, blame = self.settings, finding.blame
        is_reachable = {"server": settings.has_target, "gateway": settings.gateway_url}
        if blame != "client" and (self.is_of_capture or not is_reachable.get(blame)):
            raise NoScript("there is no server or client that a script could call")
        original = proof.trial.records
        if id(original) not in self._traces:
            # To read a server's trace back is much quicker than to redact it again.
            path = self._saved.get(id(original)) if blame == "server" else None
            records = list(read_trace(Path(path))) if path else self._redacted(original)
            self._traces[id(original)] = records, Evidence(records, self.redactor.profiles)
        records, evidence = self._traces[id(original)]
        if blame == "client":
            return client_script(finding, evidence, records)
        if blame == "gateway":
            listen = settings.listen or ""
            asked = next(record for record in original if isinstance(record, Request))
            body = (asked.body or "").replace(f" {mark_in(asked)}", "")
            script = gateway_script(finding, evidence, original, self._setup(), listen, body)
        elif settings.replica_count > 1 and finding.replicas != 1:
            raise NoScript("a script cannot choose among the server's replicas")
        else:
            script = server_script(finding, evidence, proof.violation.conn, original, self._setup())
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
        url = settings.gateway_url or settings.first_target_url
        # A URL with a login or a query has to be given again.
        is_plain = not set("@?#") & set(url) and self.redactor.url(url) == url
        has_input = settings.input is not None or bool(settings.workload)
        given = settings.input or ""
        input_file = str(Path(given[1:]).absolute()) if given.startswith("@") else "input.json"
        return Setup(url if is_plain else "", list(headers_of(settings)), has_input, input_file)
