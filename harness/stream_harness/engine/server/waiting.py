"""Waits for a run to be over, and tells a stream that hangs from one that is only long."""

import asyncio
from collections.abc import Sequence

from stream_harness.engine import clock
from stream_harness.engine.server.protocol import Conversation, RunEnd
from stream_harness.engine.server.readers import Probe, ReaderPool
from stream_harness.model.errors import TargetError
from stream_harness.model.trace import RunOutcome
from stream_harness.protocols.base import CLOSING_EVENTS, Event, Surface

_LONGEST_POLL = 2.0
# A run may think or call a tool for all of --run-timeout, but not once its answer is whole.
_AFTER_THE_ANSWER = 30


def _outcome_in(surface: Surface, events: Sequence[Event]) -> RunOutcome:
    """How a run ended, by its stream alone."""
    endings = list(filter(surface.is_terminal, events[-CLOSING_EVENTS:]))
    if any(map(surface.is_failure, endings)):
        return "failed"
    if surface.always_terminal and not endings:
        return "unknown"
    return "succeeded"


async def until_over(
    conversation: Conversation, pool: ReaderPool, readers: Sequence[Probe], patience: float
) -> RunEnd:
    """The outcome is "unknown" if the run's readers were silent for `patience`."""
    limit = conversation.target.settings.run_timeout
    began = clock.now()
    first = readers[0]
    while True:
        if conversation.has_status:
            if end := await conversation.finish():
                return end
        elif first.done or first.ended:
            return RunEnd(_outcome_in(first.surface, first.events))
        waited = clock.now() - began
        listening = [reader for reader in readers if not reader.done]
        if conversation.is_queued:
            # It may well wait behind another run of ours, which is no hang.
            for reader in listening:
                reader.heard = clock.now()
        silence = min((reader.silence for reader in listening), default=0)
        lacks_only_its_end = silence >= _AFTER_THE_ANSWER and first.surface.is_whole(first.events)
        if listening and (silence >= patience or lacks_only_its_end):
            for reader in listening:
                pool.settle(reader)
            return RunEnd("unknown")
        if waited - silence > limit:
            raise TargetError(f"a run took over {limit:.0f} s; if it may, raise --run-timeout")
        await asyncio.sleep(poll_interval(waited) if conversation.has_status else clock.TICK)


def poll_interval(waited: float) -> float:
    return min(_LONGEST_POLL, 0.1 + waited / 10)
