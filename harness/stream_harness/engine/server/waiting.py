"""Waits for a run to be over, and tells a stream that hangs from one that is only long."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from stream_harness.engine import clock
from stream_harness.engine.server.protocol import Conversation, RunEnd
from stream_harness.engine.server.readers import Probe, ReaderPool
from stream_harness.model.errors import TargetError
from stream_harness.model.trace import RunOutcome
from stream_harness.protocols.base import CLOSING_EVENTS, Event, Surface

_LONGEST_POLL = 2.0
# A run may think or call a tool for all of --run-timeout. In mid-text, with no heartbeat and
# no status to ask for, it gets this share of that, and at least these seconds.
_MID_TEXT_SHARE = 1 / 8
_MID_TEXT_SECONDS = 30
_FEWEST_EVENTS_OF_A_TEXT = 3


def outcome_in(surface: Surface, events: Sequence[Event]) -> RunOutcome:
    """How a run ended, by its stream alone."""
    if any(
        surface.is_terminal(event) and surface.is_failure(event)
        for event in events[-CLOSING_EVENTS:]
    ):
        return "failed"
    if surface.always_terminal and not any(map(surface.is_terminal, events[-CLOSING_EVENTS:])):
        return "unknown"
    return "succeeded"


async def until_over(
    conversation: Conversation, pool: ReaderPool, readers: Sequence[Probe], patience: float
) -> RunEnd:
    """The outcome is "unknown" if the run's readers were silent for `patience`."""
    limit = conversation.target.settings.run_timeout
    began = clock.now()
    first = readers[0]
    mid_text_patience = max(_MID_TEXT_SECONDS, _MID_TEXT_SHARE * limit)
    while True:
        if conversation.has_status:
            if end := await conversation.finish():
                return end
        elif first.done or first.ended:
            return RunEnd(outcome_in(first.surface, first.events))
        waited = clock.now() - began
        listening = [reader for reader in readers if not reader.done]
        for reader in listening if conversation.is_queued else ():
            # It may well wait behind another run of ours, which is no hang.
            reader.heard = clock.now()
        silence = min((reader.silence for reader in listening), default=0)
        may_have_hung = silence >= mid_text_patience and not conversation.has_status
        if listening and (silence >= patience or (may_have_hung and _died_in_mid_text(first))):
            for reader in listening:
                pool.settle(reader)
            return RunEnd("unknown")
        if waited - silence > limit:
            raise TargetError(f"a run took over {limit:.0f} s; if it may, raise --run-timeout")
        await asyncio.sleep(poll_interval(waited) if conversation.has_status else clock.TICK)


def _died_in_mid_text(reader: Probe) -> bool:
    """Whether its last event is of the kind that carries the text, and no byte has followed."""
    if reader.is_kept_alive or not reader.events:
        return False
    kinds = Counter(event.kind for event in reader.events)
    return kinds[reader.events[-1].kind] >= max(_FEWEST_EVENTS_OF_A_TEXT, *kinds.values())


def poll_interval(waited: float) -> float:
    return min(_LONGEST_POLL, 0.1 + waited / 10)
