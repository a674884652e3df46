"""The scripts in which a witness is never cut: runs, feeds, and the calls around a run."""

import asyncio
from collections.abc import Sequence
from math import inf

from stream_harness.engine import clock
from stream_harness.engine.server.cases import (
    DURING_RUN,
    SECOND_RUN,
    UNCUT,
    NotCovered,
    ReaderFaults,
)
from stream_harness.engine.server.history import FirstRun
from stream_harness.engine.server.protocol import Conversation, RunEnd, StreamAddress
from stream_harness.engine.server.readers import Probe
from stream_harness.engine.server.run import ServerRun, Stream
from stream_harness.engine.server.waiting import until_over
from stream_harness.engine.server.watch import PATIENCE, PATIENCE_AT_THE_END
from stream_harness.model.errors import TargetError
from stream_harness.protocols.base import CLOSING_EVENTS, Subscription
from stream_harness.rules.wording import describe

MOST_ANSWERS = 3
OVER_BUDGET = "over --max-runs"
_LONG_RUN_EVENTS = 60
_FEED_SECONDS = 3
_FEED_EVENTS = 300
# A slow feed gets longer, to show at least one event to resume from and two to follow.
_SLOW_FEED_SECONDS = 22
_SLOW_FEED_EVENTS = 3
_CALL_SECONDS = 30
_EVENTS_BEFORE_CANCELLING = 3
_NOT_UNDERSTOOD = (400, 403, 405, 422, 501)


class Turns:
    """The runs of one conversation, each followed from its start to its end."""

    def __init__(self, run: ServerRun, conversation: Conversation, lasting: list[Stream]) -> None:
        self.run, self.conversation, self.lasting = run, conversation, lasting
        self.own: list[Stream] = []
        self.count = 0
        self._began = 0.0

    @property
    def streams(self) -> list[Stream]:
        return self.own + self.lasting

    async def begin(self, aspect: str, answering: bool = False) -> None:
        run, conversation = self.run, self.conversation
        self.count += 1
        self._began = clock.now()
        self._begin_on(self.lasting, aspect)
        for stream in self.lasting:
            # The quiet between two runs is no silence of this one.
            stream.watch.witness.heard = clock.now()
        if answering:
            address = await conversation.answer(self.streams[0].watch.witness.events)
        else:
            address = await conversation.start()
        self.own = [await run.attach(address)] if address else []
        self._begin_on(self.own, aspect)

    def _begin_on(self, streams: list[Stream], aspect: str) -> None:
        for stream in streams:
            self.run.pool.note_status(stream.watch.witness, "running")
            stream.live.begin_run(aspect, self.run.schedules(stream.watch.surface))

    async def finish(self) -> RunEnd:
        run, streams = self.run, self.streams
        witnesses = [stream.watch.witness for stream in streams]
        patience = run.target.settings.run_timeout
        end = await until_over(self.conversation, run.pool, witnesses, patience)
        seconds = clock.now() - self._began
        if self.conversation.has_status:
            for witness in witnesses:
                run.pool.note_status(witness, end.outcome)
        has_hung = end.outcome == "unknown" and not self.conversation.has_status
        await asyncio.gather(*(self._catch_up(stream, has_hung) for stream in streams))
        if not any(witness.events for witness in witnesses) and not self.conversation.has_status:
            raise TargetError("the answer holds no event of this profile")
        end = await self.conversation.read_state(end)
        self._remember(end, seconds)
        return end

    async def _catch_up(self, stream: Stream, has_hung: bool) -> None:
        """The run is over on the server; its last events may still be on their way."""
        watch = stream.watch
        waiting_since = clock.now()

        def has_all() -> bool:
            silence = min(watch.witness.silence, clock.now() - waiting_since + PATIENCE)
            return watch.has_told_of_end(self.count) or silence >= PATIENCE_AT_THE_END

        if not has_hung:
            await clock.wait_until(has_all, self.run.target.settings.run_timeout)
        await stream.live.end_run()

    def _remember(self, end: RunEnd, seconds: float) -> None:
        run, watch = self.run, self.streams[0].watch
        surface, events = watch.surface, watch.witness.events
        run.traits |= {end.outcome, *run.support.traits(surface, events)}
        if len(events) >= _LONG_RUN_EVENTS:
            run.traits.add("long")
        if self.count == 1:
            failures = describe(
                event for event in events[-CLOSING_EVENTS:] if surface.is_failure(event)
            )
            first = FirstRun(
                surface,
                end.outcome,
                seconds,
                len(events),
                frozenset(run.traits),
                run.pool,
                watch.witness.name,
                len(run.pool.records),
                failures[0] if failures else "the server says that the run failed",
                self.conversation.why_no_other_run(watch.source),
            )
            run.shared.history.add(run.job, first)

    async def play(self, aspect: str, answering: bool = False) -> RunEnd:
        await self.begin(aspect, answering)
        end = await self.finish()
        await self.run.look_back(self.own)
        return end


async def open_turns(run: ServerRun, conversation: Conversation) -> Turns:
    lasting = await run.attach_lasting(conversation)
    if not lasting and all(surface.stays_open for surface in run.plan.surfaces):
        raise NotCovered("the server has no such endpoint")
    if not run.take_run():
        raise NotCovered(OVER_BUDGET)
    return Turns(run, conversation, lasting)


async def run_undisturbed(run: ServerRun) -> FirstRun:
    """One run with a witness, in a trace of its own."""
    run.start_over()
    async with run.conversation() as conversation:
        turns = await open_turns(run, conversation)
        await turns.begin(UNCUT)
        await turns.finish()
    return next(each for each in run.shared.history.of(run.job) if each.pool is run.pool)


async def watch_runs(run: ServerRun) -> None:
    """A run, the answers to its interrupts, and then a second run."""
    async with run.conversation() as conversation:
        turns = await open_turns(run, conversation)
        end = await turns.play(DURING_RUN)
        for _ in range(MOST_ANSWERS):
            if end.outcome != "paused" or run.job.respond is None or not run.take_run():
                break
            end = await turns.play(DURING_RUN, answering=True)
        if _gets_second_run(turns, end):
            await turns.play(SECOND_RUN)
        await run.look_back(turns.lasting)
    if not run.plan.surfaces[0].resumable:
        await _break_first_requests(run, run.schedules(run.plan.surfaces[0]))


def _gets_second_run(turns: Turns, end: RunEnd) -> bool:
    run = turns.run
    if not (run.plan.has_turns and any(each.watch.case_for(SECOND_RUN) for each in run.streams)):
        return False
    if reason := _why_no_second_run(turns, end):
        run.not_covered[SECOND_RUN] = reason
    return not reason


def _why_no_second_run(turns: Turns, end: RunEnd) -> str:
    if not end.can_go_on:
        # On a paused thread, the server would take a new input for the answer.
        return "the first run left the thread paused or failed"
    if any(stream.watch.witness.done for stream in turns.lasting):
        return "the server closed the thread's stream after the first run"
    return "" if turns.run.shared.grants_second_run(turns.run) else OVER_BUDGET


async def _break_first_requests(run: ServerRun, schedules: Sequence[ReaderFaults]) -> None:
    """With no resume, each schedule is a run of its own, and the next run must still be whole."""
    tried: dict[str, None] = {}
    for aspect, faults in schedules:
        # The last run is kept for the proof.
        if run.target.runs_left < 2 or not run.take_run():
            break
        async with run.conversation() as conversation:
            await conversation.open()
            probe = await first_reader(run, conversation, aspect)
            probe.faults, tried[aspect] = faults, None
            await run.pool.listen(probe, run.target.settings.run_timeout)
    for aspect in {schedule.aspect for schedule in schedules} - tried.keys():
        run.not_covered[aspect] = OVER_BUDGET
    if tried:
        async with run.conversation() as conversation:
            await (await open_turns(run, conversation)).play(DURING_RUN)


async def first_reader(run: ServerRun, conversation: Conversation, aspect: str) -> Probe:
    """A reader, not yet started, whose request starts a run."""
    address = await conversation.start()
    assert address, "this purpose needs a run that is started by its stream's request"
    case = run.case(address.surface, aspect).name
    return Probe(address.surface, Subscription(""), case, opening=address.request)


async def watch_feed(run: ServerRun) -> None:
    """A stream that has a URL of its own. It may never end, so it is watched for a while."""
    async with run.conversation() as conversation:
        [stream] = await run.attach_lasting(conversation)
        witness = stream.watch.witness
        schedules = run.schedules(stream.watch.surface)
        stream.live.begin_run(DURING_RUN, schedules)
        await _until_it_has(witness, _FEED_EVENTS, _FEED_SECONDS)
        await _until_it_has(witness, _SLOW_FEED_EVENTS, _SLOW_FEED_SECONDS)
        await stream.live.stop()
        await stream.late.run(schedules, run.shared.deadline)


async def _until_it_has(probe: Probe, events: int, seconds: float) -> None:
    await clock.wait_until(lambda: probe.done or len(probe.events) >= events, seconds)


async def listen_beside_run(run: ServerRun) -> None:
    """A session's own stream is read while a run goes on, and resumed afterwards."""
    async with run.conversation() as conversation:
        lasting = await run.attach_lasting(conversation)
        if not lasting:
            raise NotCovered("the server offers no stream beside its calls")
        if not run.take_run():
            raise NotCovered(OVER_BUDGET)
        caller = run.pool.start(await first_reader(run, conversation, run.cases[0].aspect))
        await until_over(conversation, run.pool, [caller], run.target.settings.run_timeout)
        [stream] = lasting
        witness = stream.watch.witness
        await clock.wait_until(lambda: min(witness.silence, caller.silence) > 0.5, PATIENCE)
        await stream.live.stop()
        if len(witness.events) < 2:
            raise NotCovered("the run sent fewer than two events on the session's own stream")
        await stream.late.run((), run.shared.deadline)


async def rejoin_wait(run: ServerRun) -> None:
    """A call that waits for a run is cut, and rejoined at the address that it was given."""
    async with run.conversation() as conversation:
        await conversation.open()
        run.take_run()
        caller = await first_reader(run, conversation, run.cases[0].aspect)
        caller.faults = [{"fault": "cut", "at": "body"}]
        run.pool.start(caller)
        await clock.wait_until(lambda: caller.connected, run.target.settings.run_timeout)
        run.check_opened(caller)
        if not caller.surface.can_resume(caller.position):
            raise NotCovered("the answer does not say where the run can be rejoined")
        joiner = run.pool.start(Probe(caller.surface, caller.position, caller.case, "witness"))
        end = await until_over(conversation, run.pool, [joiner], inf)
        await clock.wait_until(lambda: caller.done and joiner.done, PATIENCE_AT_THE_END)
        await conversation.read_state(end)


async def cancel_run(run: ServerRun) -> None:
    """A run is cancelled under its readers, who must all be told the same."""
    async with run.conversation() as conversation:
        await conversation.open()
        run.take_run()
        address = await conversation.start()
        assert address
        stream = await run.attach(address)
        watch, witness = stream.watch, stream.watch.witness
        await _until_it_has(witness, _EVENTS_BEFORE_CANCELLING, _CALL_SECONDS)
        canceller = _caller(conversation.cancel(watch.source), watch.fallback)
        await run.pool.listen(canceller, _CALL_SECONDS)
        if (status := run.pool.answer_to(canceller)[0].status) in _NOT_UNDERSTOOD:
            run.not_covered[""] = f"the server answered the call to cancel with HTTP {status}"
        await until_over(conversation, run.pool, [witness], run.target.settings.run_timeout)
        await clock.wait_until(lambda: watch.has_told_of_end(1), PATIENCE_AT_THE_END)
        await stream.live.end_run()
        await run.look_back([stream])


def _caller(address: StreamAddress, case: str) -> Probe:
    return Probe(address.surface, Subscription(address.source), case, opening=address.request)
