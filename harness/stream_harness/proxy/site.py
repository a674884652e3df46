"""What the exchanges of one proxy share."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from stream_harness.faults.aiming import Schedule
from stream_harness.faults.schedule import build_fault
from stream_harness.model.trace import FaultSpec, Recorder, Request
from stream_harness.protocols.registry import Profiles
from stream_harness.proxy.upstream import Upstream

ExtraFaults = Callable[[Request], Sequence[FaultSpec]]


class Site(Struct, kw_only=True):
    upstream: Upstream
    recorder: Recorder
    schedule: Schedule
    profiles: Profiles
    reader: str
    extra_faults: ExtraFaults | None
    breaks_sockets: bool
    # Whether to refuse a request whose Host a web page could have pointed at this port.
    checks_host: bool = False
    closed: bool = False
    # Picks the site that a request belongs to, where several share one port.
    hand_over: Callable[[Request], "Site | None"] | None = None

    def schedule_for(self, request: Request, websocket: bool) -> Schedule:
        if websocket and not self.breaks_sockets:
            return Schedule()
        if not (self.extra_faults and (specs := self.extra_faults(request))):
            return self.schedule
        # These last only as long as their request, so hours of them take no memory.
        schedule = Schedule()
        extra = [self.schedule.number(spec, build_fault(spec)) for spec in specs]
        schedule.armed = self.schedule.armed + extra
        return schedule
