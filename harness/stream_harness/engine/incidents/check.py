"""Judges an incident offline, by every rule that its evidence allows."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from stream_harness.captures.read import read_incident
from stream_harness.engine.conclusion import Concluder, Conclusion
from stream_harness.engine.configuration import judge_for
from stream_harness.engine.garbage import fewer_collections
from stream_harness.engine.incidents.faults import faults_in
from stream_harness.engine.incidents.story import tell
from stream_harness.faults.schedule import build_fault
from stream_harness.model.settings import Settings
from stream_harness.model.trace import Data, Message, Record
from stream_harness.model.verdict import Unsure, Violation
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
from stream_harness.rules.client.chains import Chain, chains_in
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.judge import Judge
from stream_harness.traces.batches import weight
from stream_harness.traces.redaction import Redactor

# A report shows the bytes at a fault only for an incident of up to this size.
_KEPT_BYTES = 16 << 20


class KeptTrace:
    """Keeps a trace as it passes, unless it is large, and learns its credentials either way."""

    def __init__(self, redactor: Redactor) -> None:
        self.records: list[Record] = []
        self._redactor = redactor

    def through(self, records: Iterable[Record]) -> Iterator[Record]:
        room = _KEPT_BYTES
        for record in records:
            if type(record) is not Data and type(record) is not Message:
                self._redactor.learn(record)
            if room > 0:
                self.records.append(record)
                room -= weight(record)
                if room <= 0:
                    self.records.clear()
            yield record


def judge_incident(
    name: str, records: Iterable[Record], judge: Judge, tally: Tally, golden: Evidence | None = None
) -> Trial:
    excerpt = KeptTrace(tally.redactor)
    evidence = judge.read(excerpt.through(records), golden)
    judgement = judge.judge(evidence)
    if not evidence.streams:
        judgement.unsure.append(Unsure(f"{name} holds no event stream.", fatal=True))
    elif not evidence.sources:
        judgement.unsure.append(Unsure(f"No profile knows the protocol in {name}.", fatal=True))
    elif golden and not any(held.rule == "golden" for held in judgement.held):
        reason = "The golden trace holds no stream that this one can be compared with."
        judgement.unsure.append(Unsure(reason, fatal=True))
    _name_the_breaks(judgement.violations, evidence)
    tally.details.setdefault("story", []).extend(tell(evidence))
    tally.counts.resumes += sum(stream.is_resume for stream in evidence.streams)
    return Trial(name, judgement, excerpt.records)


def _name_the_breaks(violations: list[Violation], evidence: Evidence) -> None:
    """A capture names no faults, so those that led up to a finding are read off its bytes."""
    unnamed = defaultdict(list)
    for violation in violations:
        if not violation.faults:
            unnamed[violation.conn].append(violation)
    if not unnamed:
        return
    for chain in chains_in(evidence):
        for place, stream in enumerate(chain.streams):
            for violation in unnamed.get(stream.request.conn, ()):
                led_up = Chain(chain.surface, chain.streams[max(0, place - 1) : place + 1])
                faults = faults_in(led_up)
                violation.faults = [f for f in faults if "breaking" in build_fault(f).effects]


def check_files(
    name: str, files: Sequence[Path | str], golden: str | None, judge: Judge, tally: Tally
) -> Trial:
    reference = None
    if golden:
        reference = judge.read(KeptTrace(tally.redactor).through(read_incident([golden]).records))
    incident = read_incident(files)
    trial = judge_incident(name, incident.records, judge, tally, reference)
    trial.judgement.remarks += incident.notes
    return trial


def check_incident(settings: Settings, files: Sequence[str], golden: str | None) -> Conclusion:
    concluder = Concluder(settings, keeps_files=False)
    tally = Tally(concluder.redactor)
    tally.subject = {"capture": ", ".join(files)}
    with fewer_collections():
        judge = judge_for(settings, exclusive=True)
        trial = check_files(tally.subject["capture"], files, golden, judge, tally)
    options = [word for name in settings.profile for word in ("--profile", name)]
    options += ["--golden", golden] if golden else []
    trial.reproduce = shlex.join(["stream-harness", "check", *files, *options])
    tally.add(trial)
    return concluder.conclude(tally)
