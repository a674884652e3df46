"""Gathers judged cases into findings, one for each id, and into one verdict."""

from collections import Counter, defaultdict
from collections.abc import Callable
from time import monotonic
from typing import Any

from stream_harness.model.trace import Fired, Request
from stream_harness.model.verdict import (
    CaseResult,
    Counts,
    Finding,
    Minimal,
    Outcome,
    Result,
)
from stream_harness.results.grouping import Clues, assign_causes
from stream_harness.results.trials import Proof, Trial
from stream_harness.rules.judge import Judgement
from stream_harness.rules.symptoms import advice_for, harm_of, remedy_for
from stream_harness.traces.redaction import Redactor

# A case of several trials has the outcome that comes last here.
_RANK: list[Outcome] = ["skipped", "passed", "inconclusive", "failed"]


class Tally:
    def __init__(
        self, redactor: Redactor, on_case: Callable[["Tally"], None] = lambda tally: None
    ) -> None:
        self.redactor = redactor
        self.details: dict[str, Any] = {}
        self.subject: dict[str, str] = {}
        self.planned = 0
        self.counts = Counts()
        self.cases: dict[str, CaseResult] = {}
        self.proofs: dict[str, Proof] = {}
        self.evidence: dict[str, Counter[str]] = defaultdict(Counter)
        self.held: list[str] = []
        self.not_covered: list[str] = []
        self.notes: dict[str, None] = {}
        self.doubts: dict[str, None] = {}
        self.unsure_rules: dict[str, str] = {}
        self.groups: dict[str, str] = {}
        # In a rerun, the findings of the run before, and whether each is a race.
        self.shown_before: dict[str, bool] = {}
        self._on_case = on_case
        self._advanced = 0
        self._began = monotonic()

    def advance(self, cases: int) -> None:
        """For cases that have run, but are judged only at the end."""
        self._advanced += cases
        self._on_case(self)

    @property
    def done(self) -> int:
        return max(self._advanced, len(self.cases))

    def skip(self, name: str, reason: str) -> None:
        self.cases[name] = CaseResult(name, "skipped", reason=reason)
        self._on_case(self)

    def add(self, trial: Trial) -> None:
        """Several trials may make up one case."""
        judgement = trial.judgement
        self.counts.events += judgement.events
        self.counts.schedules += bool(trial.faults and judgement.events)
        self.notes |= dict.fromkeys(judgement.remarks)
        for profile, rule in {(held.profile, held.rule) for held in judgement.held}:
            self.evidence[profile][rule] += 1
        races = Counter(v.id for v in judgement.violations if v.race and v.blame == "server")
        _name_unnamed_faults(trial)
        for violation in judgement.violations:
            variants, places = {trial.variant} - {""}, {trial.place} - {""}
            proof = Proof(violation, trial, {trial.name}, variants, places, races[violation.id])
            proof.events = {f"{_run_of(trial)} {event}" for event in violation.events}
            if trial.faults and not trial.scenario:
                proof.titles = {trial.name.rpartition("/")[2]}
            self.keep(proof)
        for unsure in judgement.unsure:
            if unsure.fatal:
                self.doubts[unsure.reason] = None
            elif unsure.rule:
                self.unsure_rules[unsure.rule] = unsure.reason
        case = self.cases.get(trial.name) or CaseResult(trial.name, "skipped")
        self.cases[trial.name] = case
        case.unjudged = sorted({*case.unjudged, *(doubt.rule for doubt in judgement.unsure)} - {""})
        outcome, reason = _outcome(judgement)
        if _RANK.index(outcome) >= _RANK.index(case.outcome):
            case.outcome, case.reason = outcome, reason
        if delivery := judgement.delivery:
            case.run_succeeded, case.delivered = delivery.run_succeeded, delivery.delivered
        if trial.group:
            self.note_group(trial.group, reason if outcome == "inconclusive" else "")
        self._on_case(self)

    def note_group(self, group: str, doubt: str) -> None:
        """One conclusive case, which has no doubt, clears its group's."""
        if self.groups.get(group) != "":
            self.groups[group] = doubt

    def keep(self, proof: Proof) -> None:
        if known := self.proofs.get(proof.violation.id):
            proof, other = sorted((known, proof), key=lambda each: each.size)
            proof.absorb(other)
        self.proofs[proof.violation.id] = proof

    def attach(self, base_id: str, names: list[str]) -> None:
        """Counts these cases towards a finding that is already reported."""
        known = self.proof_like(base_id)
        if known is None:
            return
        for name in names:
            known.cases.add(name)
            if known.violation.level == "error":
                self.cases[name].outcome = "failed"

    def proof_like(self, base_id: str) -> Proof | None:
        """That of the finding with this id before the `@`, under the fewest conditions."""
        ids = [id for id in self.proofs if id.partition("@")[0] == base_id]
        return self.proofs[min(ids, key=lambda id: (len(id), id))] if ids else None

    def distinct_proofs(self) -> list[Proof]:
        kept: list[Proof] = []
        for proof in sorted(self.proofs.values(), key=lambda each: len(_conditions(each)[1])):
            if simpler := next((other for other in kept if _explains(other, proof)), None):
                simpler.absorb(proof)
            else:
                kept.append(proof)
        return sorted(kept, key=lambda each: (each.violation.level != "error", each.violation.id))

    def result(self, proofs: list[Proof], complete: bool = True) -> Result:
        """The verdict is settled later, once known failures have been set aside."""
        findings = [_finding(proof) for proof in proofs]
        assign_causes(list(map(_clues, proofs, findings)))
        for proof in proofs:
            for name in proof.cases:
                self.cases[name].findings.append(proof.violation.id)
        judged = {rule for rules in self.evidence.values() for rule in rules}
        doubts = list(self.doubts)
        doubts += [
            f"{rule}: {why}" for rule, why in self.unsure_rules.items() if rule not in judged
        ]
        doubts += [
            f"{group}: {why}" for group, why in self.groups.items() if why and why not in doubts
        ]
        if not complete:
            doubts.append("The run was stopped before it finished.")
        elif not judged and not doubts:
            doubts.append("Nothing was tested: no rule had a stream to judge.")
        return Result(
            verdict="inconclusive",
            complete=complete,
            subject=self.subject,
            seconds=round(monotonic() - self._began, 2),
            counts=self.counts,
            findings=findings,
            evidence={
                name: dict(sorted(rules.items())) for name, rules in sorted(self.evidence.items())
            },
            held=self.held,
            not_covered=list(dict.fromkeys(self.not_covered)),
            inconclusive=doubts,
            notes=list(self.notes),
            details=self.details,
            cases=sorted(self.cases.values(), key=lambda case: case.name),
        )


def _outcome(judgement: Judgement) -> tuple[Outcome, str]:
    if judgement.errors:
        return "failed", ""
    for unsure in judgement.unsure:
        if unsure.fatal or not unsure.rule:
            return "inconclusive", unsure.reason
    if judgement.held:
        return "passed", ""
    if judgement.unsure:
        return "inconclusive", judgement.unsure[0].reason
    return "skipped", "not covered: the stream gave this case nothing to judge"


def _name_unnamed_faults(trial: Trial) -> None:
    """Where neither the rule nor the case names a fault, those that the accused reader met do."""
    unnamed = [
        violation
        for violation in trial.judgement.violations
        if not (trial.faults or violation.faults) and violation.conn is not None
    ]
    if not unnamed:
        return
    readers = {record.conn: record.reader for record in trial.records if type(record) is Request}
    fired: dict[str | None, list[Fired]] = defaultdict(list)
    for record in trial.records:
        if type(record) is Fired:
            fired[readers.get(record.conn)].append(record)
    for violation in unnamed:
        conn = violation.conn or 0
        met = {fault.index: fault.fault for fault in fired[readers.get(conn)] if fault.conn <= conn}
        violation.faults = list(met.values())


def _run_of(trial: Trial) -> str:
    """Tells one run's trace from another's, whose events may be just the same."""
    last = next((record for record in reversed(trial.records) if type(record) is Request), None)
    return f"{len(trial.records)} {last.t}" if last else ""


def _conditions(proof: Proof) -> tuple[str, set[str]]:
    base, _, conditions = proof.violation.id.partition("@")
    return base, set(conditions.split("+")) - {""}


def _explains(simpler: Proof, proof: Proof) -> bool:
    """A symptom that shows under some faults is the same bug when it shows under more."""
    (base, fewer), (same_base, more) = _conditions(simpler), _conditions(proof)
    if base != same_base or not fewer < more or not simpler.variants >= proof.variants:
        return False
    # A bug that takes a cut or a failed run does not explain a whole stream that is misread.
    return bool(fewer or proof.trial.scenario) or simpler.needs <= proof.needs


def _clues(proof: Proof, finding: Finding) -> Clues:
    remedy = remedy_for(proof.violation, proof.breaks)
    return Clues(finding, remedy, proof.location.functions, proof.titles, proof.events)


def _finding(proof: Proof) -> Finding:
    violation, trial = proof.violation, proof.trial
    return Finding(
        id=violation.id,
        rule=violation.rule,
        level=violation.level or "error",
        blame=violation.blame,
        profile=violation.profile,
        surface=violation.surface,
        message=violation.message,
        cases=len(proof.cases),
        variants=sorted(proof.variants),
        expected=violation.expected,
        seen=violation.seen,
        events=violation.events,
        race=violation.race or bool(trial.repeated and trial.repeated[0] < trial.repeated[1]),
        replicas=violation.replicas,
        repeated=trial.repeated,
        places=sorted(proof.places),
        minimal=Minimal(proof.faults, trial.name),
        reproduce=trial.reproduce,
        harm=harm_of(violation, proof.raised),
        advice=advice_for(violation, proof.breaks),
        where=proof.location.where,
        deprecated=proof.location.deprecated,
    )
