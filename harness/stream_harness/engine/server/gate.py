"""Plans a server's episodes within the budget of runs, runs them, and judges their traces."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic

from stream_harness.captures.read import read_incident
from stream_harness.engine.preflight import LANGGRAPH, Survey
from stream_harness.engine.reproduce import command_for
from stream_harness.engine.selection import Select
from stream_harness.engine.server.calls import episodes_of
from stream_harness.engine.server.coverage import Coverage
from stream_harness.engine.server.episodes import (
    CancelEpisode,
    Episode,
    EventsEpisode,
    RunsEpisode,
    Stage,
    WaitEpisode,
)
from stream_harness.engine.server.watch import Schedules
from stream_harness.engine.target import Target
from stream_harness.model.errors import HarnessError, InputError, TargetError
from stream_harness.model.scenario import Scenario
from stream_harness.model.verdict import Unsure
from stream_harness.protocols.base import Surface
from stream_harness.results.tally import Tally, Trial
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.judge import Judge, Judgement

# A thread has two streams of 8 connections each, and an observer. With the late readers and an
# idle one for each kind of thread, that stays within 64.
_THREADS_AT_ONCE = 3
_LATE_READERS = 10
_FIRST_RUNS_SHARE = 0.7
# What makes a run worth spending scarce budget on.
_WORTH_A_SECOND_RUN = {"events": {"long", "interrupted"}, "runs": set[str]()}
_WORTH_A_RUN_STREAM = ("long", "failed", "nested", "interrupted")
# Servers keep a run's events for minutes, so a much later silence may only be their expiry.
_CONFIRM_WITHIN = 60
# Of one thread's cases that show a finding, the plainest is the one to reproduce it with.
_PLAINEST = {"uncut": 0, "resume-after-run": 1, "resume-during-run": 2, "second-run": 3}

_RESUMING = ("resume-complete", "resume-exclusive", "bad-cursor")
_OWN_RULES = {
    **dict.fromkeys(("resume-during-run", "resume-after-run", "second-run", "search"), _RESUMING),
    "bad-cursor": ("bad-cursor",),
    "filter": ("filter",),
    "idle": ("timely",),
}


class ServerGate:
    """Without `builtin` cases, only the `schedules` run, and a finding is saved as a scenario."""

    def __init__(
        self,
        target: Target,
        survey: Survey,
        judge: Judge,
        schedules: Callable[[Episode, Surface], Schedules],
        builtin: bool,
    ) -> None:
        self.target, self.survey, self.judge = target, survey, judge
        late_slots = asyncio.Semaphore(_LATE_READERS * (3 if target.embedded else 1))
        self.stage = Stage(
            target, lambda name: True, late_slots, self._grant, schedules, not builtin, builtin
        )
        self.saves_scenarios = False
        self.episodes = list(self._plan())
        for episode in {one.family: one for one in reversed(self.episodes)}.values():
            episode.idles = True
        goldens = {job.golden for job in survey.jobs if job.golden}
        self.goldens = {path: judge.read(read_incident([Path(path)]).records) for path in goldens}
        if not target.embedded:
            self._check_goldens()
        self._reserved = 0
        self._ample = False
        self._repeated: set[str] = set()
        self._ended: dict[Episode, float] = {}
        self._failures: dict[Episode, str] = {}

    def _plan(self) -> Iterator[Episode]:
        stage, jobs, spoken = self.stage, self.survey.jobs, self.survey.profiles
        profiles = self.target.profiles
        events = [profiles[name].surfaces[0] for name in LANGGRAPH[:2] if name in spoken]
        if events:
            yield from (EventsEpisode(stage, job, events) for job in jobs)
        if LANGGRAPH[2] in spoken:
            run, thread, wait = profiles[LANGGRAPH[2]].surfaces
            yield from (RunsEpisode(stage, job, [run, thread]) for job in jobs)
            yield WaitEpisode(stage, jobs[0], [wait])
            yield CancelEpisode(stage, jobs[0], [run], "cancel")
            yield from (RunsEpisode(stage, job, [run], "subgraphs") for job in jobs)
        for name in spoken:
            if name not in LANGGRAPH:
                yield from episodes_of(stage, profiles[name], jobs)

    def _check_goldens(self) -> None:
        surfaces = {surface for episode in self.episodes for surface in episode.surfaces}
        for path, golden in self.goldens.items():
            if not any(own.speaks_like(one.surface) for one in golden.sources for own in surfaces):
                raise InputError(path, "it holds no stream that the target's can be compared with")

    def case_names(self) -> list[str]:
        return [name for episode in self.episodes for name in episode.case_names()]

    def _select(self, selected: Select) -> list[Episode]:
        self.stage.selected = selected
        for episode in self.episodes:
            chosen = {name.partition("/")[0] for name in episode.case_names() if selected(name)}
            episode.surfaces = [one for one in episode.surfaces if one.profile in chosen]
        return [episode for episode in self.episodes if episode.surfaces]

    def describe_runs(self, selected: Select) -> list[str]:
        return [one.describe() for one in self._select(selected) if one.family != "feed"]

    def _grant(self, episode: Episode) -> bool:
        new = (episode.traits & _WORTH_A_SECOND_RUN[episode.family]) - self._repeated
        spare = self.target.runs_left > self._reserved
        if spare and (new or self._ample):
            self._repeated |= new
            return self.target.take_run()
        return False

    async def run(self, selected: Select, tally: Tally) -> None:
        episodes = self._select(selected)
        names = {episode: list(filter(selected, episode.case_names())) for episode in episodes}
        tally.planned += sum(map(len, names.values()))
        wishes = sum(2 + (episode.job.respond is not None) for episode in episodes)
        self._ample = wishes - 2 <= self.target.runs_left or len(self.survey.jobs) <= 3
        # Each job runs once first. What those runs show decides where the rest of the budget goes.
        first = [
            one
            for one in episodes
            if one.family == episodes[0].family and one.label == episodes[0].label
        ]
        if len(first) < len(episodes):
            first = first[: max(1, int(self.target.runs_left * _FIRST_RUNS_SHARE))]
        rest = [episode for episode in episodes if episode not in first]
        try:
            await self._perform(first, min(len(rest), 3), tally)
            await self._perform(self._by_worth(rest, first), 0, tally)
            quiet = asyncio.Semaphore(48)
            recent = [
                one for one, ended in self._ended.items() if monotonic() - ended < _CONFIRM_WITHIN
            ]
            await asyncio.gather(*(w.confirm(quiet) for one in recent for w in one.watches))
        finally:
            coverage = Coverage()
            for episode in episodes:
                self._judge(episode, names[episode], tally, coverage)
            gaps = coverage.gaps(self.survey.profiles)
            if unstarted := sum(episode not in self._ended for episode in episodes):
                gaps.append(
                    f"{unstarted} of {len(episodes)} planned threads: raise --max-runs, or the time"
                )
            lacking = [f"{job.name}.jsonl" for job in self.survey.jobs if not job.golden]
            if (folder := self.target.settings.golden) and lacking:
                gaps.append(f"golden traces that {folder} lacks: {', '.join(lacking)}")
            tally.not_covered = gaps

    def _by_worth(self, rest: list[Episode], done: list[Episode]) -> list[Episode]:
        traits = {episode.job.name: episode.traits for episode in done}
        ahead: list[Episode] = []
        for trait in _WORTH_A_RUN_STREAM:
            having = (
                e
                for e in rest
                if isinstance(e, RunsEpisode) and trait in traits.get(e.job.name, ())
            )
            ahead += list(having)[:1]
        for episode in rest:
            if isinstance(episode, CancelEpisode | WaitEpisode):
                ahead.append(episode)
        return list(dict.fromkeys(ahead + rest))

    async def _perform(self, episodes: list[Episode], held_back: int, tally: Tally) -> None:
        waiting = episodes[::-1]

        async def worker() -> None:
            while waiting and monotonic() < self.stage.deadline:
                episode = waiting.pop()
                self._reserved = len(waiting) + held_back
                if episode.family == "feed" or self.target.take_run():
                    try:
                        await episode.perform()
                    except TargetError as error:
                        self._failures[episode] = str(error)
                    except HarnessError:
                        raise
                    except Exception as error:
                        self._failures[episode] = f"the harness failed: {error!r}"
                    self._ended[episode] = monotonic()
                    tally.advance(len(episode.case_names()))

        async with asyncio.TaskGroup() as workers:
            for _ in range(_THREADS_AT_ONCE * (3 if self.target.embedded else 1)):
                workers.create_task(worker())

    def _judge(self, episode: Episode, names: list[str], tally: Tally, coverage: Coverage) -> None:
        if episode not in self._ended:
            reason = "stopped before it finished" if self.target.runs_left else "over --max-runs"
            for name in [name for name in names if name not in tally.cases]:
                tally.skip(name, f"not covered: {reason}")
            return
        records = episode.audience.records
        evidence = self.judge.read(records, self.goldens.get(episode.job.golden))
        whole = self.judge.judge(evidence, client=False)
        coverage.add(evidence, episode.traits)
        tally.counts.schedules += sum(bool(one.faults) for one in evidence.readers.values())
        tally.counts.resumes += sum(one.is_resume for one in evidence.streams)
        parts = _by_case(whole, evidence, names[0])
        parts[names[0]].events, parts[names[0]].remarks = whole.events, whole.remarks
        for name in names:
            if failure := self._failures.get(episode):
                parts[name].unsure.append(Unsure(f"{episode.job.name}: {failure}", fatal=True))
            own = _OWN_RULES.get(name.rpartition("/")[2])
            if own and not any(held.rule in own for held in parts[name].held):
                # That its readers' streams were well formed says nothing about resuming.
                parts[name].held.clear()
            if skipped := episode.skipped.get(name.rpartition("/")[2]):
                tally.skip(name, f"not covered: {skipped}")
            else:
                reproduce = command_for(self.target.settings, "run", "-k", name)
                size = sum(len(s.witness.sent.fingerprints) for s in evidence.sources if s.witness)
                size = size * len(_PLAINEST) + _PLAINEST.get(name.rpartition("/")[2], 3)
                trial = Trial(name, parts[name], records, reproduce=reproduce, size=size)
                if self.saves_scenarios:
                    trial.reproduce, trial.keyword = "", name.rpartition("/")[0] + "/"
                    trial.scenario = Scenario(subject="server", profiles=[name.partition("/")[0]])
                tally.add(trial)


def _by_case(whole: Judgement, evidence: Evidence, fallback: str) -> dict[str, Judgement]:
    parts: dict[str, Judgement] = defaultdict(Judgement)

    def part(reader: str) -> Judgement:
        return parts[evidence.readers[reader].case if reader in evidence.readers else fallback]

    for violation in whole.violations:
        part(violation.reader).violations.append(violation)
    for held in whole.held:
        part(held.reader).held.add(held)
    for unsure in whole.unsure:
        part(unsure.reader).unsure.append(unsure)
    return parts
