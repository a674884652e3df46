"""Shrinks a failing case. Each round's candidates run side by side, since each one waits."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace

from stream_harness.engine.client.cases import Case
from stream_harness.faults.schedule import build_fault
from stream_harness.model.errors import UsageError
from stream_harness.model.jsonvalue import dump
from stream_harness.model.trace import FaultSpec
from stream_harness.model.verdict import Violation
from stream_harness.protocols.clients import StreamWriter
from stream_harness.results.trials import Trial

# Shrinking is bounded by a count, so that it ends at the same case on any machine.
_MOST_ROUNDS = 120
_MOST_ROUNDS_FOR_A_HANG = 24
_MOST_ROUNDS_FOR_A_RACE = 4
_AT_ONCE = 12
_LONGEST_PLAIN_STREAM = 8

Attempt = Callable[[Case], Awaitable[Trial]]


def cause_of(violation: Violation) -> str:
    """What shrinking holds to: the finding's id, less the conditions that it showed under."""
    return violation.id.partition("@")[0]


def shows(trial: Trial, cause: str) -> bool:
    return any(cause_of(violation) == cause for violation in trial.judgement.violations)


def _size(case: Case) -> tuple[int, ...]:
    written = isinstance(case.stream, list)
    numbers = (value for fault in case.faults for value in fault.values() if type(value) is int)
    return (
        len(case.faults),
        len(case.arguments),
        len(case.stream) if written else 1000,
        len(dump(case.stream)),
        sum(map(len, case.faults)),
        sum(numbers),
    )


async def shrink(case: Case, cause: str, attempt: Attempt, tries: int, streams_too: bool) -> Case:
    """`tries` is how often a candidate must pass before it is believed, for a race."""
    refuted: set[str] = set()

    async def holds(candidate: Case) -> bool:
        trials = await asyncio.gather(*(attempt(candidate) for _ in range(tries)))
        return any(shows(trial, cause) for trial in trials)

    rounds = _MOST_ROUNDS_FOR_A_HANG if "/hang" in cause else _MOST_ROUNDS
    for _ in range(_MOST_ROUNDS_FOR_A_RACE if tries > 1 else rounds):
        fresh = {
            dump([smaller.faults, smaller.stream, smaller.arguments]): smaller
            for smaller in _candidates(case, streams_too)
            if _size(smaller) < _size(case) and _is_valid(smaller)
        }
        keys = sorted(fresh.keys() - refuted, key=lambda key: (_size(fresh[key]), key))[:_AT_ONCE]
        if not keys:
            break
        held = await asyncio.gather(*(holds(fresh[key]) for key in keys))
        refuted.update(key for key, kept in zip(keys, held, strict=True) if not kept)
        if any(held):
            case = fresh[keys[held.index(True)]]
    return case


def _candidates(case: Case, streams_too: bool) -> Iterator[Case]:
    faults = case.faults
    yield replace(case, faults=[])
    for at, fault in enumerate(faults):
        rest = [*faults[:at], *faults[at + 1 :]]
        yield replace(case, faults=rest)
        # What happened on a later connection may happen on the first, with no cut to get there.
        yield replace(case, faults=[_without(fault, "connection") for fault in rest])
        yield replace(case, faults=[_without(fault, "connection")])
        for simpler in _simpler(fault):
            yield replace(case, faults=[*faults[:at], simpler, *faults[at + 1 :]])
    for name in case.arguments:
        yield replace(case, arguments=_without(case.arguments, name))
    earliest = min(
        (fault["event"] for fault in faults if type(fault.get("event")) is int), default=1
    )
    for by in {earliest - 1, 1} - {0}:
        yield replace(case, faults=_earlier(faults, 0, by))
    if streams_too and (writer := case.api_call.side.writer):
        yield from _shorter_streams(case, writer)


def _without(settings: FaultSpec, name: str) -> FaultSpec:
    return {key: value for key, value in settings.items() if key != name}


def _simpler(fault: FaultSpec) -> Iterator[FaultSpec]:
    for name, value in fault.items():
        if name not in ("fault", "event"):
            yield _without(fault, name)
        if type(value) is int and name in (
            "event",
            "times",
            "count",
            "after",
            "byte",
            "connection",
        ):
            yield from (fault | {name: lower} for lower in {1, value // 2, value - 1})


def _earlier(faults: list[FaultSpec], after: int, by: int) -> list[FaultSpec]:
    return [
        fault | {"event": fault["event"] - by}
        if type(fault.get("event")) is int and fault["event"] > after
        else fault
        for fault in faults
    ]


def _shorter_streams(case: Case, writer: StreamWriter) -> Iterator[Case]:
    for length in range(1, _LONGEST_PLAIN_STREAM + 1):
        yield replace(case, stream=[writer.event({"n": n}) for n in range(1, length + 1)])
    if isinstance(case.stream, str):
        return
    stream = case.stream
    for width in {len(stream) // 2, len(stream) // 4, 5, 1} - {0}:
        for start in range(0, len(stream), max(width, len(stream) // 16)):
            shorter = stream[:start] + stream[start + width :]
            yield replace(case, stream=shorter)
            yield replace(case, stream=shorter, faults=_earlier(case.faults, start + width, width))
    for at in range(min(len(stream), _LONGEST_PLAIN_STREAM)):
        plain = writer.event({"n": at + 1})
        yield replace(case, stream=[*stream[:at], plain, *stream[at + 1 :]])


def _is_valid(case: Case) -> bool:
    """A projection may do anything with a stream that breaks the grammar."""
    try:
        for fault in case.faults:
            build_fault(fault)
    except UsageError:
        return False
    writer = case.api_call.side.writer
    if isinstance(case.stream, str) or case.api_call.group != "projections" or not writer:
        return bool(case.stream)
    return bool(case.stream) and writer.is_valid(case.stream)
