"""Decides where a gate's runs go, when --max-runs is too few for all of them."""

from collections.abc import Sequence

from stream_harness.engine.server.history import RunHistory
from stream_harness.engine.server.run import ServerRun
from stream_harness.engine.server.scripts import SCRIPTS
from stream_harness.engine.target import Target

# The most of the budget that the first run of each job may take.
_FIRST_RUNS_SHARE = 0.7
# So many runs are kept for later plans, whatever second runs the first ones would like.
KEPT_FOR_LATER = 3
# With so few jobs, each gets its second run before further plans get their first.
_FEW_JOBS = 3
# What makes a job worth running again on another kind of stream.
_TELLING_TRAITS = ("long", "failed", "nested", "paused")
# So many of those come before the first cut of a request, which tries a promise of its own.
_BEFORE_A_DISCONNECT = 3


class Budget:
    def __init__(self, target: Target, history: RunHistory, runs: Sequence[ServerRun]) -> None:
        self.target, self.history, self._runs = target, history, runs
        jobs = {run.job.name for run in runs}
        self._is_ample = len(jobs) <= _FEW_JOBS or sum(map(_wished_for, runs)) <= target.runs_left
        self._traits_run_twice: set[str] = set()
        # The runs that waiting plans need.
        self.reserved = 0

    def first_round(self) -> list[ServerRun]:
        """Each job runs once first. What those runs show decides where the rest go."""
        watches = [run for run in self._runs if run.plan.job]
        if not watches:
            return []
        model = watches[0].plan
        first = [
            run
            for run in watches
            if (run.plan.surfaces, run.plan.label) == (model.surfaces, model.label)
        ]
        if len(first) == len(self._runs):
            return first
        return first[: max(1, int(self.target.runs_left * _FIRST_RUNS_SHARE))]

    def by_worth(self, runs: Sequence[ServerRun]) -> list[ServerRun]:
        watches = [run for run in runs if run.plan.purpose == "watch"]
        ahead: list[ServerRun] = []
        for trait in _TELLING_TRAITS:
            ahead += [run for run in watches if trait in self.history.traits_of(run.job)][:1]
        ahead = list(dict.fromkeys(ahead))
        cuts = [run for run in runs if run.plan.purpose in ("resume-at-once", "stop")]
        ahead[_BEFORE_A_DISCONNECT:_BEFORE_A_DISCONNECT] = cuts[:1] if ahead else []
        # Each kind of stream is watched at least once.
        ahead += {(run.plan.surfaces[0], run.plan.label): run for run in watches[::-1]}.values()
        ahead += [run for run in runs if run.plan.purpose != "watch"]
        return list(dict.fromkeys([*ahead, *runs]))

    def prepay(self, run: ServerRun) -> bool:
        """Counts the runs that the plan needs at least, if there is room for all of them."""
        needed = SCRIPTS[run.plan.purpose].runs
        if needed > self.target.runs_left:
            return False
        self.target.runs_started += needed
        run.prepaid = needed
        return True

    def refund(self, run: ServerRun) -> None:
        self.target.runs_started -= run.prepaid
        run.prepaid = 0

    def grants_second_run(self, run: ServerRun) -> bool:
        untried = (run.traits & run.plan.worth_a_second_run) - self._traits_run_twice
        if self.target.runs_left <= self.reserved or not (untried or self._is_ample):
            return False
        self._traits_run_twice |= untried
        return self.target.take_run()


def _wished_for(run: ServerRun) -> int:
    wished = SCRIPTS[run.plan.purpose].runs
    if run.plan.has_turns:
        # A second run, and one more to answer an interrupt.
        wished += 1 if run.job.respond is None else 2
    return wished
