"""Plays an incident to a real client, and judges what its application makes of it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stream_harness.captures.read import read_incident
from stream_harness.engine.client.calls import ApiCall, api_calls_of
from stream_harness.engine.client.cases import Case
from stream_harness.engine.client.runner import Runner
from stream_harness.engine.incidents.faults import faults_in, stream_in
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import Record
from stream_harness.model.verdict import Unsure
from stream_harness.peers.embedded.server import listening
from stream_harness.peers.replay_server import ReplayServer, main_chain, replay_of
from stream_harness.protocols.clients import client_side
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
from stream_harness.rules.client.chains import chains_in
from stream_harness.rules.gaps import check_gaps
from stream_harness.rules.judge import Judge

# The terminal event is looked for among so many at the end of each connection.
_LAST_EVENTS = 5


class Recording:
    """An incident that is held whole, so that it can be played any number of times."""

    def __init__(self, name: str, files: Sequence[Path | str], judge: Judge, tally: Tally) -> None:
        self.name = name
        incident = read_incident(files)
        self.records: list[Record] = list(incident.records)
        tally.notes |= dict.fromkeys(incident.notes)
        for record in self.records:
            tally.redactor.learn(record)
        self.evidence = judge.read(self.records)
        chains = [
            chain
            for chain in chains_in(self.evidence)
            if any("body" not in stream.missing for stream in chain.streams)
        ]
        if not chains:
            causes = (gap.reason for gap in check_gaps(self.evidence) if isinstance(gap, Unsure))
            raise UsageError(f"{name} holds no client's stream to play. {next(causes, '')}".strip())
        self.chain = main_chain(chains)
        self._replay = replay_of(self.chain, judge.profiles)

    def replay_server(self, speed: float) -> ReplayServer:
        return ReplayServer(self.evidence, self.records, speed)

    @property
    def api(self) -> str:
        """The call that would make the recording's first request."""
        if call := self.evidence.call:
            views = "+".join(call.arguments.get("views", ()))
            return f"{call.call}.{views}" if views else call.call
        profile = self.evidence.profiles.get(self.chain.surface.profile)
        side = client_side(profile) if profile else None
        return self._replay.call_for(self.chain) or (side.calls()[0].api if side else "call")

    def api_calls(self, runner: Runner) -> list[ApiCall]:
        hello, profile = runner.driver.hello, self.chain.surface.profile
        api_calls = api_calls_of(hello, runner.judge.profiles, [self.api])
        return [api_call for api_call in api_calls if api_call.profile == profile]

    def arguments(self, api_call: ApiCall) -> dict[str, Any]:
        stop_at = self.evidence.call.arguments.get("stop_at") if self.evidence.call else None
        recorded = self._replay.arguments(api_call.call, self.chain)
        return api_call.arguments | {"stop_at": stop_at} | recorded

    def as_case(self, api_call: ApiCall) -> Case:
        """The same faults on the same events, served by the embedded server."""
        cursor = self.chain.streams[0].subscription.cursor
        is_from_start = cursor in (None, api_call.surface.start_cursor)
        own_cursor = self.chain.surface.cursor_kind == "id" and not is_from_start
        written = stream_in(self.chain, self._replay) if api_call.side.writer else []
        stream = written or api_call.default_stream
        return Case(
            api_call, self.name, faults_in(self.chain), stream, {"after": 1} if own_cursor else {}
        )


async def play(
    recording: Recording, runner: Runner, api_call: ApiCall, name: str, speed: float
) -> Trial:
    surface, streams = recording.chain.surface, recording.chain.streams
    silence = max(stream.longest_silence for stream in streams) / speed if speed else 0
    lasted = (streams[-1].end.t if streams[-1].end else 0) - streams[0].request.t
    async with listening(recording.replay_server(speed).routes()) as url:
        case = Case(api_call, name, [], "", {})
        trial = await runner.play(
            case, recording.arguments(api_call), url, silence, lasted / speed if speed else 0
        )
    closing = (event for stream in streams for event in stream.delivered.events[-_LAST_EVENTS:])
    told_the_end = any(map(surface.is_terminal, closing))
    if surface.always_terminal and not told_the_end:
        # The recording stops short, so a client that waits for more is right to.
        violations = trial.judgement.violations
        violations[:] = [
            violation for violation in violations if not violation.symptom.startswith("hang")
        ]
    trial.judgement.unsure += (
        gap for gap in check_gaps(recording.evidence) if isinstance(gap, Unsure)
    )
    return replace(trial, name=name)
