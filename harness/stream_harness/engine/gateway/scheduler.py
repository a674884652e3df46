"""Runs a gateway's cases again until neither the machine nor the gateway's defences decide them."""

import asyncio
from dataclasses import replace

from stream_harness.engine import clock
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.confirming import Claim, claim_of
from stream_harness.engine.client.launcher import ALONE, URGENT, Launcher
from stream_harness.engine.client.scheduler import Scheduler
from stream_harness.engine.gateway.runner import GatewayRunner
from stream_harness.engine.target import MAX_CONNECTIONS
from stream_harness.model.verdict import Unsure, Violation
from stream_harness.results.trials import Trial
from stream_harness.rules.client.waits import BLURRED
from stream_harness.rules.gateway.check import TURNED_AWAY
from stream_harness.rules.gateway.honesty import OUTLASTS_STALL, STILL_RETRYING
from stream_harness.rules.judge import Judgement

_TRIES = 5
# For how long in all the gate waits for a gateway that turns its requests away.
_PATIENCE = 15.0
_RECOVERY_POLL = 0.5
_DEFENCES = (
    "The gateway turned requests away without asking the provider. It cools a failing provider "
    "down, limits the rate, or answers from a cache or another provider. Turn that off for this "
    "model. LiteLLM: `disable_cooldowns: true` in `router_settings`, and no `rpm` or "
    "`max_parallel_requests`. nginx: `max_fails=0` on the upstream's server, and no `limit_req`."
)


class GatewayScheduler(Scheduler):
    runner: GatewayRunner

    def __init__(self, runner: GatewayRunner) -> None:
        super().__init__(runner)
        self.launcher = Launcher(runner.processes.main, MAX_CONNECTIONS)
        # Why a case that ran showed nothing, by its name.
        self.uncovered: dict[str, str] = {}
        self._recovering = asyncio.Lock()
        self._patience = _PATIENCE

    async def launch(self, case: Case, priority: float = URGENT, hurried: bool = False) -> Trial:
        for _ in range(_TRIES):
            async with self.launcher.turn(priority) as started:
                trial = await self.runner.run(case, started)
            if was_turned_away(trial):
                trial = await self._when_recovered(case, trial)
            if not any(doubt.reason == BLURRED for doubt in trial.judgement.unsure):
                return self._without_uncovered(trial)
            priority = ALONE
        reason = f"{case.name}: the harness or the gateway was paused each time that it ran"
        return replace(trial, judgement=Judgement(unsure=[Unsure(reason, fatal=True)]))

    async def _when_recovered(self, case: Case, trial: Trial) -> Trial:
        """Tries again, one case at a time, for as long as the gate's patience lasts."""
        async with self._recovering:
            began = clock.now()
            while was_turned_away(trial) and clock.now() - began < self._patience:
                trial = await self.runner.run(case)
                if was_turned_away(trial):
                    await clock.sleep(_RECOVERY_POLL)
            self._patience -= clock.now() - began
        if was_turned_away(trial):
            trial.group = ""
            trial.judgement.unsure.append(Unsure(_DEFENCES, fatal=True))
        else:
            trial.judgement.remarks.append(f"Some cases had to be run again. {_DEFENCES}")
        return trial

    def _without_uncovered(self, trial: Trial) -> Trial:
        """A gateway that is more patient than a case has neither passed it nor left a doubt."""
        for doubt in list(trial.judgement.unsure):
            if doubt.reason in (OUTLASTS_STALL, STILL_RETRYING):
                trial.judgement.unsure.remove(doubt)
                trial.group = ""
                self.uncovered[trial.name] = doubt.reason
        return trial

    async def _settle_waits(self, case: Case, trial: Trial) -> Trial:
        return trial

    def _to_confirm(self, trial: Trial) -> set[Claim]:
        timed = filter(_rests_on_the_clock, trial.judgement.violations)
        claims = {claim_of(violation, trial) for violation in timed}
        return {claim for claim in claims if not self.confirmations.is_known(claim)}


def was_turned_away(trial: Trial) -> bool:
    return any(doubt.reason.startswith(TURNED_AWAY) for doubt in trial.judgement.unsure)


def _rests_on_the_clock(violation: Violation) -> bool:
    # A gateway's own timeouts fire on a machine that is busy enough.
    is_timed = violation.symptom.startswith(("hang", "failed"))
    return is_timed or violation.rule in ("timely", "release", "backoff")
