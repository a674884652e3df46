"""Crosses scenarios with the ways in which a client can be called."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from stream_harness.engine.client.calls import GROUPS, ApiCall, api_calls_of, calls_matching
from stream_harness.engine.scenarios import Variation
from stream_harness.faults.schedule import build_fault
from stream_harness.model.effects import Effect
from stream_harness.model.errors import InputError, unknown
from stream_harness.model.scenario import Scenario, StreamEvent
from stream_harness.model.trace import FaultSpec
from stream_harness.peers.drivers.protocol import Hello
from stream_harness.peers.embedded.timer import BRISK_PACE
from stream_harness.protocols.calls import ClientCall
from stream_harness.protocols.clients import ClientSide, client_side
from stream_harness.protocols.registry import Profiles

CONTROL = "control"
_SIZE_OF_AN_ARGUMENT = 1000
_SIZE_OF_ANOTHER_SAMPLE = 100
_NEEDS = (
    "gateway",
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
    # Its place among the variations of its scenario.
    number: int = 1

    @property
    def name(self) -> str:
        return f"{self.api_call.name}/{self.title}"

    @property
    def call(self) -> ClientCall:
        return self.api_call.call

    @property
    def abilities(self) -> tuple[str, ...]:
        return self.api_call.offer.abilities

    @classmethod
    def control(cls, api_call: ApiCall) -> "Case":
        """The call on its own sample, with no fault."""
        return cls(api_call, CONTROL, [], api_call.default_stream, {})

    def with_arguments(self, **arguments: Any) -> "Case":
        return replace(self, arguments=self.arguments | arguments)

    @property
    def is_control(self) -> bool:
        return self.title == CONTROL

    @property
    def aimed_faults(self) -> list[FaultSpec]:
        """A client may hold several streams, so a fault goes to the one that feeds the view."""
        channel = self.api_call.call.channel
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
    def is_about_waiting(self) -> bool:
        """Whether it stalls, has a fault that fires again and again, or has a slow run."""
        repeats = any(fault.get("times", 1) != 1 for fault in self.faults)
        is_paced = (self.arguments.get("pace") or 0) > BRISK_PACE
        return repeats or is_paced or "stalls" in self._effects

    @property
    def priority(self) -> float:
        """Those that may wait longest start first, and then the first variations of the others.

        Those find most of the bugs, whose reruns in real time then overlap with the rest.
        """
        if any(fault.get("times") == "forever" for fault in self.faults):
            return 3
        return 2 if self.is_about_waiting else 1 / self.number

    @property
    def size(self) -> int:
        """Breaks ties between cases with as many faults. Arguments count most, then the stream."""
        size = _SIZE_OF_AN_ARGUMENT * len(self.arguments)
        if isinstance(self.stream, list):
            size += len(self.stream)
        elif self.stream != self.api_call.default_stream:
            size += _SIZE_OF_ANOTHER_SAMPLE
        return size

    @property
    def _effects(self) -> set[Effect]:
        return {effect for fault in self.faults for effect in build_fault(fault).effects}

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
    built = list(map(build_fault, faults))
    if any("fails-run" in fault.effects for fault in built) and not api_call.surface.failure(None):
        return False
    return all(transport in fault.transports for fault in built)


def plan_cases(
    hello: Hello,
    profiles: Profiles,
    variations: Sequence[Variation],
    asked: Sequence[str],
    embedded: bool = True,
) -> Iterator[Case]:
    """Crosses each scenario with the calls that it suits. A call's control case comes first.

    On a real server, which is not `embedded`, no sample says what faults can find their place.
    """
    controlled: set[ApiCall] = set()
    built_in = Profiles()
    sides = {known: list(filter(None, map(client_side, known))) for known in (profiles, built_in)}
    api_calls: dict[str, list[ApiCall]] = {}
    for variation in variations:
        scenario = variation.scenario
        if scenario.subject == "server" or scenario.trace:
            continue
        # Our own scenarios name the built-in profiles, even if a user's has taken such a name.
        named = built_in if variation.is_shipped else profiles
        if scenario.name not in api_calls:
            _check_names(variation, named, sides[named])
            api_calls[scenario.name] = _api_calls_for(scenario, hello, profiles, asked)
        _check_sample(variation, sides[named])
        for api_call in api_calls[scenario.name]:
            stream = variation.stream or api_call.default_stream
            side, faults = api_call.side, variation.faults
            if not (fits(api_call, faults) and side.can_aim(api_call.call, faults)):
                continue
            # On a real server, the job takes the place of the call's own sample.
            uses_sample = embedded or stream != api_call.default_stream
            if uses_sample and not embedded and variation.is_shipped:
                continue
            if uses_sample and not side.can_stage(api_call.call, scenario, stream, faults):
                continue
            if api_call not in controlled:
                controlled.add(api_call)
                yield Case.control(api_call)
            if variation.name != CONTROL:
                yield Case(
                    api_call,
                    variation.name,
                    faults,
                    stream,
                    variation.arguments,
                    scenario.name,
                    scenario.slow,
                    variation.number,
                )


def _api_calls_for(
    scenario: Scenario, hello: Hello, profiles: Profiles, asked: Sequence[str]
) -> list[ApiCall]:
    return [
        api_call
        for api_call in api_calls_of(hello, profiles, scenario.calls or ["streams"])
        if all(api_call.profile in names for names in (asked, scenario.profiles) if names)
        and traits_of(api_call).issuperset(scenario.needs)
    ]


def _check_sample(variation: Variation, sides: Sequence[ClientSide]) -> None:
    name = variation.stream
    if name and isinstance(name, str) and not any(name in side.samples() for side in sides):
        samples = {sample: None for side in sides for sample in side.samples()}
        raise InputError(variation.path, unknown("stream", name, samples))


def _check_names(variation: Variation, profiles: Profiles, sides: Sequence[ClientSide]) -> None:
    scenario = variation.scenario

    def refuse(what: str, word: str, valid: Iterable[str]) -> NoReturn:
        raise InputError(variation.path, unknown(what, word, valid), f"scenario {scenario.name}")

    for name in scenario.profiles:
        if profiles.get(name) is None:
            refuse("profile", name, (profile.name for profile in profiles))
    for need in scenario.needs:
        if need not in _NEEDS:
            refuse("need", need, _NEEDS)
    for pattern in scenario.calls:
        if pattern not in GROUPS and not any(calls_matching(side, [pattern]) for side in sides):
            known = {call.api: None for side in sides for call in side.calls()}
            refuse("call", pattern, [*known, *GROUPS])
