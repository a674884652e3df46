"""A reader behind a load balancer: it follows a run across restarts, to its end or its failure."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from math import inf

from stream_harness.engine import clock
from stream_harness.engine.deploy.outage import Outage
from stream_harness.engine.server.readers import Probe
from stream_harness.engine.server.run import ServerRun
from stream_harness.engine.server.watch import PATIENCE
from stream_harness.model.errors import TargetError
from stream_harness.protocols.base import Event

# So many error statuses in a row, from a server that is back, are its answer.
_ERRORS_THAT_TELL = 6
_FIRST_WAIT = 0.1
_LONGEST_WAIT = 2.0
# Some servers follow a failure with a last event.
_AFTER_THE_END = 1.0
# A resume that falls due as patience ends still gets this long for its answer.
_LAST_TRY = 1.0
_NO_CONTENT = 204


class Resumer:
    """Each of its connections is a probe of its own, since each may go to another replica.

    One that `roams` takes any replica that is up, and the others wait for their own. It gives up
    once the fleet has been back, and has sent nothing new, for `patience` seconds.
    """

    def __init__(
        self,
        run: ServerRun,
        outage: Outage,
        first: Probe,
        patience: float,
        run_is_over: Callable[["Resumer"], Awaitable[bool]],
        roams: bool = False,
    ) -> None:
        self.run, self.pool, self.outage, self.probe = run, run.pool, outage, first
        self.surface, self.patience, self.roams = first.surface, patience, roams
        self._run_is_over = run_is_over
        self.events: list[Event] = []
        # Whether it has got the event that ends the run, or a clean end where there is none.
        self.has_end = False
        self.was_cut_off = False
        self.must_leave = False
        self.first_news, self.last_news = inf, clock.now()
        self._seen: set[object] = set()
        self._copies: Counter[bytes] = Counter()
        self._errors = self._fruitless = 0
        self._connect(first)
        self.task = asyncio.create_task(self._follow())
        self.task.add_done_callback(lambda task: outage.notify())

    def _connect(self, probe: Probe) -> None:
        probe.role, probe.reconnects, probe.goal = "resumer", False, self._take
        self._copies.clear()
        self.probe = self.pool.start(probe)

    def _take(self, probe: Probe) -> bool:
        event = probe.events[-1]
        identity: object = (event.key, event.content)
        if event.key is None:
            # Equal events can be real, such as a token said twice, so they are counted.
            self._copies[event.content] += 1
            identity = (self._copies[event.content], event.content)
        if identity not in self._seen:
            self._seen.add(identity)
            self.events.append(event)
            self.last_news, self._errors, self._fruitless = clock.now(), 0, 0
            self.first_news = min(self.first_news, self.last_news)
        self.has_end |= self.surface.is_terminal(event)
        if not self.outage.is_spent:
            self.outage.notify()
        return self.has_end and self.surface.stays_open

    async def _follow(self) -> None:
        ended_cleanly = False
        while True:
            had = len(self.events)
            was_after_clean_end = ended_cleanly
            closed = await self._read(was_after_clean_end)
            if self.has_end or self.outage.failure or self._was_told():
                return
            ends_by_closing = not (self.surface.always_terminal or self.run.plan.is_feed)
            ended_cleanly = closed and not self.probe.failure and ends_by_closing
            can_resume = self.surface.can_resume(self.probe.position) and self._was_answered()
            self.was_cut_off |= closed and not ended_cleanly
            # A clean end can be a server that drains. Only a resume that brings nothing proves it.
            if ended_cleanly and (len(self.events) == had or not can_resume):
                self.has_end = True
                return
            if self._is_out_of_patience():
                # A server may hold a resume at the very end open, which is no hang of the run.
                if self.probe.events or not was_after_clean_end:
                    self.pool.settle(self.probe)
                else:
                    self.has_end = True
                return
            if not (can_resume and await self._resume()):
                return

    async def _read(self, is_after_clean_end: bool) -> bool:
        """Reads one connection. Returns whether it ended by itself."""
        probe, asked = self.probe, clock.now()
        try:
            while not probe.done:
                if self.must_leave or self.outage.failure:
                    return False
                if self._is_out_of_patience() and clock.now() - asked > _LAST_TRY:
                    return False
                if self.has_end and probe.silence > _AFTER_THE_END:
                    return False
                if is_after_clean_end and not probe.events and clock.now() - asked > PATIENCE:
                    self.has_end, asked = await self._run_is_over(self), clock.now()
                self._check_length()
                await asyncio.wait([probe.task], timeout=clock.TICK)
            return True
        finally:
            self.must_leave = False
            await probe.stop()

    def _check_length(self) -> None:
        limit = self.run.target.settings.run_timeout
        if (
            self.outage.has_begun
            and self.last_news - self.outage.calm_since > limit + self.patience
        ):
            raise TargetError(f"a run took over {limit:.0f} s; if it may, raise --run-timeout")

    def _is_out_of_patience(self) -> bool:
        limit = self.patience if self.outage.has_begun else self.run.target.settings.run_timeout
        return clock.now() - max(self.last_news, self.outage.calm_since) > limit

    def _was_answered(self) -> bool:
        """A request that starts a run is never sent again."""
        return bool(self.probe.follower and self.probe.follower.opening is None)

    def _was_told(self) -> bool:
        """Whether the server has said that there is no more to be had."""
        if self.probe.events:
            return False
        if "refused the subscription" in self.probe.failure:
            return True
        status = self.pool.answer_to(self.probe)[0].status
        if status in self.surface.retried_statuses:
            self._errors = self._errors + 1 if self.outage.calm_since < inf else 0
            return self._errors >= _ERRORS_THAT_TELL
        return status == _NO_CONTENT or status >= 300

    async def _resume(self) -> bool:
        if self._fruitless:
            await clock.sleep(min(_FIRST_WAIT * 2 ** min(self._fruitless, 8), _LONGEST_WAIT))
        self._fruitless += 1
        await clock.wait_until(lambda: self._next_replica() or self.outage.failure, inf)
        if self.run.plan.resumes_cost_runs:
            # Each try costs a run, so none is spent while the fault lasts.
            await clock.wait_until(lambda: self.outage.calm_since < inf or self.outage.failure, inf)
        if self.outage.failure or (self.run.plan.resumes_cost_runs and not self.run.take_run()):
            return False
        last = self.probe
        probe = Probe(self.surface, last.position, last.case, follows=last.name)
        probe.replica = self._next_replica() or last.replica
        self._connect(probe)
        return True

    def _next_replica(self) -> int | None:
        replicas, last = self.outage.fleet.replicas, self.probe.replica
        choices = replicas[last:] + replicas[:last] if self.roams else [replicas[last - 1]]
        return next((replica.number for replica in choices if replica.is_up), None)
