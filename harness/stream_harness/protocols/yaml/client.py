"""The calls of a client whose protocol a profile file describes."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

from stream_harness.faults.schedule import build_fault
from stream_harness.model.errors import UsageError
from stream_harness.model.growth import Growth
from stream_harness.model.jsonvalue import parse_object
from stream_harness.model.scenario import Job, Scenario, StreamEvent
from stream_harness.model.trace import FaultSpec, Request
from stream_harness.peers.embedded.service import Service, encoded
from stream_harness.peers.embedded.styles import CRLF, LF
from stream_harness.peers.reference.follower import Endpoint
from stream_harness.protocols.base import Event, Surface
from stream_harness.protocols.calls import DEFAULT_SAMPLE, Arguments, ClientCall, ClientCase
from stream_harness.protocols.clients import ClientSide, Opening
from stream_harness.protocols.replays import Replay, SideReply
from stream_harness.protocols.staging import Staging
from stream_harness.protocols.yaml.fields import merged
from stream_harness.protocols.yaml.growing import can_grow
from stream_harness.protocols.yaml.routes import base_path, tagged
from stream_harness.protocols.yaml.samples import blocks_of, playable_samples, samples_of
from stream_harness.protocols.yaml.sessions import Sessions
from stream_harness.protocols.yaml.surface import YamlSurface
from stream_harness.protocols.yaml.templates import UNIQUE, filled
from stream_harness.rules.client.chains import Chain
from stream_harness.wire.sse import Block

# The ability of a call that opens no session of its own, and is handed the headers of one.
_GIVEN_SESSION = "given-session"
_PARTS_OF_AN_ANSWER = {"stream.text.usage": "usage", "stream.text.tool_calls": "tool_calls"}


def _described(surface: Surface) -> YamlSurface:
    assert isinstance(surface, YamlSurface)
    return surface


def _new_body(surface: YamlSurface, input: Any) -> Any:
    """A driver sends the body as it is, so each case needs ids of its own in it."""
    return filled(surface.body_for(input), UNIQUE, str(uuid4()))


class YamlReplay(Replay):
    plays_main_stream_only = True

    def arguments(self, call: ClientCall, chain: Chain) -> dict[str, Any]:
        surface = _described(call.surface)
        recorded = parse_object(chain.streams[0].request.body)
        return {"input": _new_body(surface, recorded or surface.description.serve.input or None)}

    def asks_for_the_stream(self, request: Request, chain: Chain) -> bool:
        """A JSON-RPC client of another revision calls the same method with other headers."""
        method = parse_object(request.body).get("method")
        return bool(method) and method == parse_object(chain.streams[0].request.body).get("method")

    def reply_to(self, request: Request, surface: Surface) -> SideReply | None:
        reply = _described(surface).reply_to(request)
        return (reply.status, reply.body) if reply else None


class YamlClient(ClientSide):
    replay = YamlReplay()

    def calls(self) -> list[ClientCall]:
        plain, resumable = _described(self.profile.surfaces[0]), self.profile.surfaces[-1]
        # With no terminal event, nothing says when someone else's feed is over.
        ends = plain.always_terminal or not plain.is_feed
        calls = [ClientCall("stream", plain, suits_any_job=ends)]
        if plain.description.text:
            calls.append(ClientCall("stream.text", plain, view="text", suits_any_job=ends))
        if resumable is not plain:
            calls.append(ClientCall("stream.resumable", resumable, suits_any_job=ends))
        return calls

    def call_named(self, api: str) -> ClientCall | None:
        """The other parts of a finished answer are read only in the scenarios that name them."""
        if not (view := _PARTS_OF_AN_ANSWER.get(api)):
            return super().call_named(api)
        plain = _described(self.profile.surfaces[0])
        project = plain.view(view, {}).project
        assert project
        for name in sorted(self.samples(), key=lambda name: name != DEFAULT_SAMPLE):
            events = list(filter(None, map(plain.decode, playable_samples(plain)[name])))
            if project(events) and _ends_well(plain, events):
                return ClientCall(
                    "stream.text", plain, views=(view,), default_stream=name, suits_any_job=False
                )
        return None

    def samples(self) -> list[str]:
        try:
            return list(playable_samples(_described(self.profile.surfaces[0])))
        except UsageError:
            return []

    def can_aim(self, call: ClientCall, faults: Sequence[FaultSpec]) -> bool:
        surface = _described(call.surface)
        effects = {effect for fault in faults for effect in build_fault(fault).effects}
        if "changes-ids" in effects and not surface.cursor_in_id:
            return False
        return "takes-cursor" not in effects or surface.is_named or surface.is_feed

    def can_stage(
        self,
        call: ClientCall,
        scenario: Scenario,
        stream: str | list[StreamEvent],
        faults: Sequence[FaultSpec],
    ) -> bool:
        surface = _described(call.surface)
        if isinstance(stream, str):
            blocks = playable_samples(surface).get(_sample_for(stream, faults), ())
        else:
            # Events that were written with no profile in mind would break this one's grammar.
            blocks = blocks_of(stream) if self.profile.name in scenario.profiles else ()
        return bool(blocks) and all(_finds_its_place(fault, surface, blocks) for fault in faults)

    def grown(self, call: ClientCall, growth: Growth) -> str | None:
        surface = _described(call.surface)
        is_possible = self.samples() and can_grow(surface, samples_of(surface)[DEFAULT_SAMPLE])
        return growth.name if is_possible else None

    async def prepare(self, case: ClientCase, arguments: Arguments, staging: Staging) -> Arguments:
        surface = _described(case.call.surface)
        if staging.job:
            prepared = {"input": _new_body(surface, staging.job.input)}
            if _GIVEN_SESSION in case.abilities:
                prepared["headers"] = await staging.target.shared(Sessions).open(surface)
            return prepared
        playback = staging.new_playback()
        if isinstance(case.stream, str):
            sample = tagged(_sample_for(case.stream, case.faults, arguments), arguments.get("tag"))
        else:
            sample = playback
            staging.write(playback, case.stream)
        return {
            "thread": playback,
            "path": base_path(self.profile.name, sample, playback, arguments.get("pace", 0)),
            "input": _new_body(surface, surface.description.serve.input or None),
        } | staging.keep_plain(playback, case, _own_line_end(surface))

    def gateway_request(self, input: Any) -> Request | None:
        surface = _described(self.profile.surfaces[0])
        description = surface.description
        usual = merged(description.serve.input, description.usage.only_with)
        return surface.opening("", usual if input is None else merged(usual, input))

    def needs_a_run(self, case: ClientCase) -> bool:
        return not _described(case.call.surface).is_feed

    def could_start_run(self, request: Request) -> bool:
        """A resume that repeats the request counts, since a server may ignore its cursor."""
        surfaces = map(_described, self.profile.surfaces)
        return any(surface.opens(request) and not surface.is_feed for surface in surfaces)

    def describe_run(self, call: ClientCall, job: Job) -> str:
        request = _described(call.surface).opening("", job.input)
        return f"{request.method} {request.url}" + (f" with {request.body}" if request.body else "")

    def reference_abilities(self, call: ClientCall) -> tuple[str, ...]:
        abilities = super().reference_abilities(call)
        has_sessions = _described(call.surface).description.session.setup
        return (*abilities, _GIVEN_SESSION) if has_sessions else abilities

    async def open(self, call: ClientCall, arguments: Arguments, endpoint: Endpoint) -> Opening:
        return Opening(request=_described(call.surface).opening("", arguments.get("input")))

    def witness_opening(self, call: ClientCall, requests: Sequence[Request]) -> Request | None:
        surface = _described(call.surface)
        openings = [request for request in requests if surface.opens(request)]
        fresh = [request for request in openings if surface.subscription(request).cursor is None]
        return fresh[-1] if fresh else None

    async def played(
        self, call: ClientCall, arguments: Mapping[str, Any], service: Service
    ) -> list[bytes]:
        return [encoded(call.surface, await service.playback(arguments["thread"]).whole())]


def _sample_for(name: str, faults: Sequence[FaultSpec], arguments: Arguments | None = None) -> str:
    """The answer may be all ASCII, and so have no character to split."""
    splits_a_character = any(fault.get("at") == "utf8" for fault in faults)
    needs_them = splits_a_character or (arguments or {}).get("non_ascii")
    return "multibyte" if name == DEFAULT_SAMPLE and needs_them else name


def _ends_well(surface: YamlSurface, events: Sequence[Event]) -> bool:
    """A client may raise on a run that failed, and on an answer that was stopped short."""
    was_stopped = surface.model_answer(events).finish in ("length", "filtered")
    return not (was_stopped or any(map(surface.is_failure, events)))


def _own_line_end(surface: YamlSurface) -> bytes:
    try:
        first = samples_of(surface)[DEFAULT_SAMPLE][0]
    except UsageError:
        return LF
    return CRLF if CRLF in first.raw else LF


def _finds_its_place(fault: FaultSpec, surface: YamlSurface, blocks: Sequence[Block]) -> bool:
    event = fault.get("event")
    if isinstance(event, int) and event >= surface.count(list(blocks)):
        return False
    if fault.get("at") == "utf8":
        events = [block.data or b"" for block in blocks if surface.decode(block)]
        aimed = events[event - 1 :] if isinstance(event, int) else events
        return not all(data.isascii() for data in aimed)
    has_field = {"id": surface.cursor_in_id or blocks[-1].id, "event": blocks[-1].name}
    return bool(has_field.get(str(fault.get("at")).removeprefix("after-"), True))
