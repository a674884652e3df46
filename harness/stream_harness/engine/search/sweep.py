"""Cuts one stream at every byte, with each ending, and names the failing places."""

import asyncio
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from stream_harness.engine.client.calls import ApiCall
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.locating import Locator
from stream_harness.engine.client.plan import all_api_calls
from stream_harness.engine.client.scheduler import Scheduler
from stream_harness.engine.context import RunContext
from stream_harness.engine.selection import Select
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import Data, Message, Request
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
from stream_harness.rules.wording import plural

ENDINGS = {"fin": "FIN", "rst": "RST", "eof": "clean end"}
# About a kilobyte on the wire, with characters of every width.
_PAYLOADS = [
    {"step": step, "text": f"{word} " * 13}
    for step, word in enumerate(("plain", "café", "안녕", "🐢🐢", "again", "done."), 1)
]


class _FailingCut(NamedTuple):
    finding: str
    how: str
    offset: int
    place: str


class SweepPlan:
    """One way of calling is swept, the first that the selection leaves, as each takes a while."""

    def __init__(self, context: RunContext) -> None:
        assert context.runner
        self.runner = context.runner
        if self.runner.job:
            raise UsageError("a client is swept against the embedded server: drop --target-url")
        api_calls = [api_call for api_call in all_api_calls(context) if api_call.group == "streams"]
        self.api_calls = sorted(
            api_calls, key=lambda api_call: api_call.api != api_call.side.swept_call
        )

    def case_names(self) -> list[str]:
        return [name for api_call in self.api_calls for name in _case_names(api_call)]

    def describe_runs(self, selected: Select) -> list[str]:
        return []

    async def run(self, selected: Select, tally: Tally) -> None:
        first, *others = (
            api_call for api_call in self.api_calls if any(map(selected, _case_names(api_call)))
        )
        endings = [
            how for how, name in zip(ENDINGS, _case_names(first), strict=True) if selected(name)
        ]
        scheduler = Scheduler(self.runner)
        await _sweep(scheduler, first, endings, tally)
        await Locator(scheduler, tally).locate()
        if others:
            names = ", ".join(api_call.name for api_call in others)
            tally.not_covered.append(
                f"only {first.name} was swept; choose another with -k: {names}"
            )


def _case_names(api_call: ApiCall) -> list[str]:
    return [f"{api_call.name}/sweep[{how}]" for how in ENDINGS]


def place_of(body: bytes, offset: int, frames: list[int]) -> str:
    """Where a cut after `offset` bytes falls. `frames` are the ends of WebSocket messages."""
    if frames:
        return "between events" if offset in (0, *frames) else "inside a frame"
    if body[offset - 1 : offset + 1] == b"\r\n" and body[:offset].endswith(b"\n\r"):
        return "between an event's last CR and LF"
    *before, line = body[:offset].replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
    if line:
        rest = body[offset - len(line) :].partition(b":")[0]
        return f"inside `{rest.decode()}`" if rest else "inside a comment"
    if before and before[-1]:
        return f"after `{before[-1].partition(b':')[0].decode()}`"
    return "between events"


def _place_in_lines(body: bytes, offset: int) -> str:
    """Where a cut after `offset` bytes of JSON Lines falls."""
    if offset == 0 or body[:offset].endswith(b"\n"):
        return "between events"
    return "before a line's end" if body[offset] in b"\r\n" else "inside a line"


def _body_of(trial: Trial, api_call: ApiCall) -> tuple[bytes, list[int]]:
    """What the client's busiest connection got."""
    own = {
        record.conn
        for record in trial.records
        if type(record) is Request and not record.reader and api_call.surface.claims(record)
    }
    pieces: dict[int, list[bytes]] = {}
    for record in trial.records:
        if (
            isinstance(record, Data | Message)
            and record.conn in own
            and record.side in ("both", "delivered")
        ):
            pieces.setdefault(record.conn, []).append(record.binary or record.text.encode())
    longest = max(pieces.values(), key=lambda some: sum(map(len, some)), default=[])
    ends = list(accumulate(map(len, longest))) if api_call.surface.transport == "websocket" else []
    return b"".join(longest), ends


async def _sweep(scheduler: Scheduler, api_call: ApiCall, endings: list[str], tally: Tally) -> None:
    writer = api_call.side.writer
    stream = list(map(writer.event, _PAYLOADS)) if writer else api_call.default_stream
    control = Case(api_call, "sweep", [], stream, {})
    uncut = await scheduler.settle(control)
    if uncut.judgement.errors or uncut.judgement.unsure:
        tally.doubts[f"{api_call.name} was not swept: it did not pass the uncut stream."] = None
        tally.add(
            replace(
                uncut, name=f"{api_call.name}/sweep[{endings[0]}]", scenario=control.as_scenario()
            )
        )
        return
    body, frames = _body_of(uncut, api_call)
    tally.planned += len(body) * len(endings)
    failing: list[_FailingCut] = []
    unjudged: list[tuple[str, int]] = []

    async def cut(how: str, offset: int) -> None:
        fault = {"fault": "cut", "byte": offset, "how": how}
        case = replace(control, title=f"sweep[{how}]/{offset}", faults=[fault])
        trial = await scheduler.settle(case)
        if api_call.surface.transport == "ndjson":
            trial.place = f"{ENDINGS[how]} {_place_in_lines(body, offset)}"
        else:
            trial.place = f"{ENDINGS[how]} {place_of(body, offset, frames)}"
        trial.scenario, trial.size = case.as_scenario(), offset
        failing.extend(
            _FailingCut(violation.id, how, offset, trial.place)
            for violation in trial.judgement.violations
        )
        tally.add(trial)
        if tally.cases[trial.name].outcome not in ("passed", "failed"):
            unjudged.append((how, offset))

    async with asyncio.TaskGroup() as group:
        for offset in range(len(body)):
            for how in endings:
                group.create_task(cut(how, offset))
    if unjudged:
        tally.doubts[f"{plural(len(unjudged), 'cut')} of the sweep could not be judged."] = None
    text = body.decode("latin-1")
    entry = {
        "way": api_call.name,
        "text": text,
        "endings": endings,
        "ranges": _ranges(failing),
        "unjudged": sorted(unjudged),
    }
    tally.details.setdefault("sweeps", []).append(entry)


def _ranges(failing: list[_FailingCut]) -> list[dict[str, Any]]:
    """Joins the cuts at consecutive offsets that are otherwise alike."""
    ranges: list[dict[str, Any]] = []
    for cut in sorted(failing):
        alike = {"finding": cut.finding, "how": cut.how, "place": cut.place}
        if ranges and ranges[-1].items() >= (alike | {"end": cut.offset - 1}).items():
            ranges[-1]["end"] = cut.offset
        else:
            ranges.append(alike | {"start": cut.offset, "end": cut.offset})
    return ranges
