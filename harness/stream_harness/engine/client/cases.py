"""Crosses scenarios with the ways in which a client can be called."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import filter as matching
from typing import Any

from stream_harness.engine.client.calls import THREAD_STREAM, ApiCall, api_calls_of, known_apis
from stream_harness.engine.scenarios import Variation
from stream_harness.faults.schedule import build_fault
from stream_harness.model.errors import InputError, unknown
from stream_harness.model.scenario import Scenario, StreamEvent
from stream_harness.model.trace import FaultSpec
from stream_harness.peers.drivers.protocol import Hello
from stream_harness.peers.embedded.samples import DEFAULT_SAMPLE, samples_of
from stream_harness.peers.embedded.scripts import golden_names
from stream_harness.protocols.registry import Profiles
from stream_harness.protocols.yaml.surface import YamlSurface

CONTROL = "control"
_NEEDS = (
    "reconnect",
    "timeout",
    "last-event-id",
    "id-cursor",
    "order-cursor",
    "sse",
    "ndjson",
    "websocket",
)


@dataclass(frozen=True)
class Case:
    api_call: ApiCall
    # The scenario's name, with its variation.
    title: str
    faults: list[FaultSpec]
    stream: str | list[StreamEvent]
    arguments: dict[str, Any]
    group: str = ""
    slow: bool = False

    @property
    def name(self) -> str:
        return f"{self.api_call.name}/{self.title}"

    @property
    def is_control(self) -> bool:
        return self.title == CONTROL

    @property
    def aimed_faults(self) -> list[FaultSpec]:
        """A client may hold several streams, so a fault goes to the one that feeds the view."""
        channel = self.api_call.channel
        return [
            fault | {"subscription": channel}
            if channel
            and not fault.keys() & {"subscription", "request"}
            and not self._before_subscribing(fault)
            else fault
            for fault in self.faults
        ]

    def _before_subscribing(self, fault: FaultSpec) -> bool:
        return self.api_call.surface.transport == "websocket" and build_fault(fault).phase != "body"

    @property
    def length(self) -> float:
        """A rough rank of how long it waits, so that the long ones can start first."""
        times = (fault.get("times", 1) for fault in self.faults)
        stalls = any("stalls" in build_fault(fault).effects for fault in self.faults)
        return max((99 if one == "forever" else one for one in times), default=0) + 5 * stalls

    def as_scenario(self) -> Scenario:
        return Scenario(
            profiles=[self.api_call.profile],
            calls=[self.api_call.api],
            stream=self.stream,
            arguments=self.arguments,
            faults=list(self.faults),
        )


def traits_of(api_call: ApiCall) -> set[str]:
    return {
        *api_call.offer.abilities,
        api_call.surface.transport,
        f"{api_call.surface.cursor_kind}-cursor",
    }


def fits(api_call: ApiCall, faults: Sequence[FaultSpec]) -> bool:
    transport = "bytes" if api_call.surface.transport == "json" else api_call.surface.transport
    return all(transport in build_fault(fault).transports for fault in faults)


def _can_happen(surface: YamlSurface, variation: Variation) -> bool:
    """Whether the profile has the scenario's stream, and the parts that its faults aim at."""
    samples = samples_of(surface)
    if variation.stream and not (isinstance(variation.stream, str) and variation.stream in samples):
        return False
    blocks = samples[variation.stream or DEFAULT_SAMPLE]
    fields = {"id": surface.cursor_in_id or blocks[-1].id, "event": blocks[-1].name}
    absent = {name for name, present in fields.items() if not present}
    length = sum(surface.decode(block) is not None for block in blocks)
    for fault in variation.faults:
        if isinstance(event := fault.get("event"), int) and event >= length:
            return False
        if str(fault.get("at")).removeprefix("after-") in absent:
            return False
        effects = build_fault(fault).effects
        if "changes-ids" in effects and not surface.cursor_in_id:
            return False
        if "takes-cursor" in effects and not (surface.is_named or surface.is_feed):
            return False
    return True


def plan_cases(
    hello: Hello, profiles: Profiles, variations: Sequence[Variation], asked: Sequence[str]
) -> Iterator[Case]:
    """Each way's control case comes before its others."""
    controlled: set[ApiCall] = set()
    streams = [*golden_names(), DEFAULT_SAMPLE]
    api_calls: dict[str, list[ApiCall]] = {}
    for variation in variations:
        scenario = variation.scenario
        if scenario.subject == "server" or scenario.trace:
            continue
        if scenario.name not in api_calls:
            _check(variation, profiles)
            api_calls[scenario.name] = [
                api_call
                for api_call in api_calls_of(hello, profiles, scenario.calls or ["streams"])
                if all(api_call.profile in names for names in (asked, scenario.profiles) if names)
                and traits_of(api_call).issuperset(scenario.needs)
            ]
        if isinstance(variation.stream, str) and variation.stream not in ("", *streams):
            raise InputError(variation.path, unknown("stream", variation.stream, streams))
        for api_call in api_calls[scenario.name]:
            if not fits(api_call, variation.faults):
                continue
            if isinstance(api_call.surface, YamlSurface) and not _can_happen(
                api_call.surface, variation
            ):
                continue
            if api_call not in controlled:
                controlled.add(api_call)
                yield Case(api_call, CONTROL, [], api_call.default_stream, {})
            if variation.name != CONTROL:
                stream = variation.stream or api_call.default_stream
                yield Case(
                    api_call,
                    variation.name,
                    variation.faults,
                    stream,
                    variation.arguments,
                    scenario.name,
                    scenario.slow,
                )


def _check(variation: Variation, profiles: Profiles) -> None:
    scenario, names = variation.scenario, [profile.name for profile in profiles]
    calls = [
        call
        for call in scenario.calls
        if not matching(known_apis(), call)
        and not (call.startswith(THREAD_STREAM) and {"+", ":"} & set(call))
    ]
    for what, words, valid in (
        ("profile", scenario.profiles, names),
        ("need", scenario.needs, list(_NEEDS)),
        ("call", calls, known_apis()),
    ):
        for word in words:
            if word not in valid:
                raise InputError(
                    variation.path, unknown(what, word, valid), f"scenario {scenario.name}"
                )
