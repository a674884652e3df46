"""Which faults apply to which request."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from stream_harness.faults.actions import Action, Answer, Fire
from stream_harness.faults.base import Armed, Fault, Trigger
from stream_harness.faults.frames import Transport
from stream_harness.faults.schedule import build_fault
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import FaultSpec, Request, Response
from stream_harness.protocols.base import Surface
from stream_harness.protocols.registry import Profiles
from stream_harness.wire.formats import format_of


class Schedule:
    """The faults armed in one proxy. An index is never used twice."""

    def __init__(self) -> None:
        self.armed: list[Armed] = []
        self._next_index = 0

    @property
    def interrupted(self) -> bool:
        """Whether a fault has cut or stalled a connection yet."""
        return any(
            armed.fired and {"cuts", "stalls"} & set(armed.fault.effects) for armed in self.armed
        )

    def arm(self, specs: Sequence[FaultSpec]) -> None:
        faults = [build_fault(spec) for spec in specs]
        for fault in faults:
            if "disrupts-server" in fault.effects:
                raise UsageError(
                    f"the fault {fault.name} hits a server, so it needs `run --deploy`"
                )
        self.armed += map(self.number, specs, faults)

    def number(self, spec: FaultSpec, fault: Fault) -> Armed:
        self._next_index += 1
        return Armed(self._next_index - 1, spec, fault)

    def clear(self) -> None:
        for armed in self.armed:
            armed.cleared = True
        self.armed = []


class RequestFaults:
    """The faults for one request. Some can be chosen at once, and some only by the response."""

    def __init__(self, schedule: Schedule, request: Request, profiles: Profiles) -> None:
        self._schedule = schedule
        self._request = request
        self._profiles = profiles
        self._triggers: list[Trigger] = []
        self._response: Response | None = None
        self._commands: list[str] = []
        line = f"{request.method} {request.url.partition('?')[0]}"
        self._undecided = [
            armed
            for armed in schedule.armed
            if _matches(armed.fault, line) and (not armed.fault.reconnect or schedule.interrupted)
        ]
        self.surface = profiles.surface_for(request)
        self._may_stream = self.surface is not None or _may_be_stream(request, profiles)
        self._admit(event_faults=self.surface is not None)

    @property
    def awaits_command(self) -> bool:
        """Whether some fault depends on what the WebSocket's client will subscribe to."""
        return bool(self._undecided) and not self._commands

    def answer(self) -> tuple[Fire, Answer] | None:
        for trigger in self._ready("request"):
            if answer := trigger.fault.answer():
                self._admit(event_faults=True)
                return trigger.fire(), answer
        return None

    def rewrite(self) -> tuple[list[Fire], Request]:
        """The request that the upstream should get."""
        request, fires = self._request, []
        if cursor := request.headers.get("last-event-id"):
            for armed in self._schedule.armed:
                if real := armed.aliases.get(cursor):
                    request = replace(request, headers={**request.headers, "last-event-id": real})
        if self.surface is not None:
            for trigger in self._ready("request"):
                if (changed := trigger.fault.rewrite(request, self.surface)) != request:
                    request = changed
                    fires.append(trigger.fire())
        return fires, request

    def before_head(self, response: Response) -> list[Action]:
        self._response = response
        if surface := self._profiles.surface_for(self._request, response):
            self.surface, self._may_stream = surface, True
            self._admit(event_faults=True)
        transport: Transport = "websocket" if response.status == 101 else "bytes"
        triggers = self._ready("head")
        return [
            action
            for trigger in triggers
            if transport in trigger.fault.transports
            for action in trigger.fault.before_head(trigger)
        ]

    def body_triggers(self, transport: Transport) -> list[Trigger]:
        return [each for each in self._ready("body") if transport in each.fault.transports]

    def on_command(self, command: str) -> None:
        """Takes the first message of a WebSocket's client."""
        self._commands.append(command)
        self._admit(event_faults=True)

    def release(self) -> None:
        for trigger in self._triggers:
            trigger.release()

    def _ready(self, phase: str) -> list[Trigger]:
        ready = [each for each in self._triggers if each.fault.phase == phase and each.available]
        return sorted(ready, key=lambda each: (each.fault.stage, each.armed.index))

    def _admit(self, *, event_faults: bool) -> None:
        """Counts this request for each fault that it is now known to match."""
        undecided, self._undecided = self._undecided, []
        for armed in undecided:
            fault = armed.fault
            fits = (self._may_stream or fault.request is not None) and (
                event_faults or "bytes" in fault.transports
            )
            subscribed = self._is_subscribed(fault.subscription) if fits else None
            if subscribed is None:
                self._undecided.append(armed)
            elif subscribed:
                armed.connections += 1
                if _is_aimed_connection(fault.connection, armed.connections):
                    self._triggers.append(Trigger(armed, self._request))

    def _is_subscribed(self, aim: str | None) -> bool | None:
        """None while that cannot be known."""
        if aim is None:
            return True
        word, wanted = aim.removeprefix("!"), not aim.startswith("!")
        surface: Surface | None = self.surface
        if surface is None:
            return None if wanted else True
        if word == surface.name:
            return wanted
        if surface.transport == "websocket" and not self._commands:
            return None
        subscription = surface.subscription(self._request, self._response, self._commands)
        channels = subscription.filter.channels
        # A subscription to everything includes each channel, but is no other surface.
        everything = not channels and not self._profiles.has_surface(word) and surface.has_channels
        # A channel includes its named parts: `custom` has `custom:progress`.
        included = word in channels or word.partition(":")[0] in channels
        return (everything or included) == wanted


def _matches(fault: Fault, line: str) -> bool:
    # Breaking a browser's preflight would hide the fault behind a CORS error.
    if line.startswith("OPTIONS ") and not (fault.request or "").startswith("OPTIONS"):
        return False
    return fault.request is None or fnmatchcase(line, fault.request)


def _may_be_stream(request: Request, profiles: Profiles) -> bool:
    accept = request.headers.get("accept", "*/*").lower()
    open_to_streams = format_of(accept) is not None or accept.startswith(("*/*", "text/*"))
    return open_to_streams and not profiles.is_side_request(request)


def _is_aimed_connection(aim: int | str | None, number: int) -> bool:
    if isinstance(aim, str):
        return number >= int(aim.removesuffix("+"))
    return aim in (None, number)
