"""Has a server run's trace judged, and shares what the rules say among its cases."""

from collections import defaultdict

from stream_harness.engine.deploy.attribution import count_replicas
from stream_harness.engine.reproduce import command_for
from stream_harness.engine.selection import as_word
from stream_harness.engine.server import cases
from stream_harness.engine.server.cases import ServerCase
from stream_harness.engine.server.run import ServerRun
from stream_harness.model.scenario import Scenario
from stream_harness.model.trace import Record
from stream_harness.model.verdict import Unsure
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.judge import Judgement

# Of one run's cases that show a finding, the plainest is the one to reproduce it with.
_PLAINEST = (cases.UNCUT, cases.AFTER_RUN, cases.DURING_RUN)

_RESUMING = ("resume-complete", "resume-exclusive", "bad-cursor")
# A case passes only on evidence for these rules. Well-formed events say nothing about resuming.
_OWN_RULES = {
    cases.DURING_RUN: _RESUMING,
    cases.AFTER_RUN: _RESUMING,
    cases.SECOND_RUN: _RESUMING,
    cases.STALLED: _RESUMING,
    cases.BAD_CURSOR: ("bad-cursor",),
    cases.FILTER: ("filter",),
    cases.IDLE: ("timely",),
    cases.OTHER_USER: ("access",),
    cases.NO_CREDENTIALS: ("access",),
    cases.AT_ONCE: ("disconnect",),
    cases.AFTER_END: ("disconnect",),
    cases.STOP: ("disconnect",),
    cases.ISOLATION: ("isolation",),
}


def judge_run(
    run: ServerRun, was_run: bool, golden: Evidence | None, saves_scenarios: bool, tally: Tally
) -> None:
    own_cases = run.cases
    if not was_run:
        for case in own_cases:
            if case.name not in tally.cases:
                tally.skip(case.name, f"not covered: {run.not_covered['']}")
        return
    judge, records = run.shared.judge, run.trace()
    # A run that we disturbed is not the one that was recorded.
    evidence = judge.read(records, golden if run.plan.is_watched else None)
    whole = judge.judge(evidence, client=False)
    if run.only_rule:
        whole = _by_one_rule(whole, run.only_rule)
    if len(run.target.fleet.replicas) > 1 and not run.plan.faults:
        count_replicas(whole, judge, records, evidence.golden)
    tally.counts.schedules += bool(run.plan.faults)
    tally.counts.schedules += sum(bool(reader.faults) for reader in evidence.readers.values())
    tally.counts.resumes += sum(stream.is_resume for stream in evidence.streams)
    parts = _by_case(whole, evidence, own_cases)
    length = sum(len(source.witness.sent.events) for source in evidence.sources if source.witness)
    for case in own_cases:
        part = parts[case.name]
        if run.failure:
            part.unsure.append(Unsure(f"{run.job.name}: {run.failure}", fatal=True))
        own_rules = _own_rules(run, case)
        if own_rules and not any(held.rule in own_rules for held in part.held):
            part.held.clear()
        reason = _why_not_covered(run, case, part)
        if reason and not part.violations:
            tally.skip(case.name, f"not covered: {reason}")
        else:
            tally.add(_trial(run, case, part, records, length, saves_scenarios))


def _by_one_rule(whole: Judgement, rule: str) -> Judgement:
    part = Judgement()
    part.violations = [violation for violation in whole.violations if violation.rule == rule]
    part.held = {held for held in whole.held if held.rule == rule}
    return part


def _own_rules(run: ServerRun, case: ServerCase) -> tuple[str, ...]:
    if case.aspect == cases.SEARCH and run.plan.surfaces[0].resumable:
        return _RESUMING
    return _OWN_RULES.get(case.aspect, ())


def _why_not_covered(run: ServerRun, case: ServerCase, part: Judgement) -> str:
    surfaces = [surface for surface in run.plan.surfaces if surface.profile == case.profile]
    if all(surface in run.missing_endpoints for surface in surfaces):
        return "the server has no such endpoint"
    if reason := run.not_covered.get(case.aspect) or run.not_covered.get(""):
        return reason
    if not part.held and case.aspect == cases.OTHER_USER:
        # A second user whom the server does not know proves nothing about one whom it does.
        return next((doubt.reason for doubt in part.unsure if not doubt.fatal), "")
    return ""


def _trial(
    run: ServerRun,
    case: ServerCase,
    judgement: Judgement,
    records: list[Record],
    length: int,
    as_scenario: bool,
) -> Trial:
    rank = _PLAINEST.index(case.aspect) if case.aspect in _PLAINEST else len(_PLAINEST)
    trial = Trial(case.name, judgement, records, size=length * (len(_PLAINEST) + 1) + rank)
    if as_scenario:
        trial.keyword = case.prefix + "/"
        trial.scenario = Scenario(subject="server", profiles=[case.profile])
        return trial
    keyword = case.name
    if run.plan.job is None:
        # The job was chosen by its first run, so that is repeated too.
        keyword += f" or {case.profile}/{as_word(run.job.name)}/{cases.UNCUT}"
    trial.reproduce = command_for(run.target.settings, "run", "-k", keyword)
    return trial


def _by_case(
    whole: Judgement, evidence: Evidence, own_cases: list[ServerCase]
) -> dict[str, Judgement]:
    parts: dict[str, Judgement] = defaultdict(Judgement)
    names = {case.name for case in own_cases}
    first = parts[own_cases[0].name]
    first.events, first.remarks = whole.events, whole.remarks

    def part_of(reader: str) -> Judgement:
        name = evidence.readers[reader].case if reader in evidence.readers else ""
        return parts[name] if name in names else first

    for violation in whole.violations:
        part_of(violation.reader).violations.append(violation)
    for held in whole.held:
        part_of(held.reader).held.add(held)
    for unsure in whole.unsure:
        part_of(unsure.reader).unsure.append(unsure)
    return parts
