"""Draws a fault for a share of the requests. One seed and one order of requests give one result."""

from collections.abc import Callable
from random import Random

from stream_harness.faults.schedule import parse_fault
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import FaultSpec, Request
from stream_harness.protocols.base import Surface
from stream_harness.protocols.registry import Profiles

# All of these need events, so they pass over a page's other requests.
_LEGAL = (
    *("fragment:size=7,event=1", "fragment:size=61,event=1", "coalesce:count=3", "bom"),
    *("line-ends:style=cr", "line-ends:style=crlf", "field-order:order=data-id-event"),
    *("heartbeat:at=inside,event={}", "heartbeat:at=start,event={}"),
    *("stall:at=data,seconds=0.3,event={}", "stall:at=end,seconds=0.3,event={}"),
)
# A cut at an id waits for an event that has one, so a stream that cannot be resumed is spared.
_CUTS_BY_CURSOR = {
    "id": [
        f"cut:at={at},how={how},event={{}}" for at in ("id", "after-id") for how in ("fin", "rst")
    ],
    "order": [
        f"cut:at={at},how={how},event={{}}" for at in ("data", "end") for how in ("fin", "rst")
    ],
}
_HARSH = (
    *("cut:at=data,event={}", "cut:how=rst,event={}", "cut:how=eof,event={}"),
    *("cut:at=data,how=eof,event={}", "duplicate:event={}", "replay:event={}"),
    *("empty-id:event={}", "missing-id:event={}", "drop:event={}"),
)
_REFUSALS = ("status:code=503", "status:code=429,retry_after=1")
# How much likelier each of these is than a legal fault.
_WEIGHT_OF_CUTS, _WEIGHT_OF_HARSH = 3, 2
# Never the first event, so that every connection makes progress.
_EVENTS = (2, 2, 2, 3, 3, 4, 5, 6, 9)


class Chaos:
    """Unless `harsh`, a correct client gets every event, once, under all that this draws."""

    def __init__(self, rate: float, seed: int, harsh: bool, profiles: Profiles) -> None:
        if not 0 < rate <= 1:
            raise UsageError("the rate of chaos must be above 0 and at most 1")
        self._rate, self._harsh, self._profiles = rate, harsh, profiles
        self._random = Random(seed)

    def draw(self, request: Request, usable: Callable[[FaultSpec], bool]) -> list[FaultSpec]:
        if self._random.random() >= self._rate:
            return []
        surface = self._profiles.surface_for(request)
        choices = [*_LEGAL, *_survivable_cuts(request, surface) * _WEIGHT_OF_CUTS]
        if self._harsh:
            choices += _HARSH * _WEIGHT_OF_HARSH
            if surface:
                choices += _REFUSALS * _WEIGHT_OF_HARSH
        while True:
            spec = parse_fault(self._random.choice(choices).format(self._random.choice(_EVENTS)))
            if usable(spec):
                return [spec]


def _survivable_cuts(request: Request, surface: Surface | None) -> list[str]:
    # A plain stream has no way back but to repeat its request, which only a GET makes safe.
    if request.method != "GET" and (surface is None or surface.known_by_url):
        return []
    if surface is None:
        return _CUTS_BY_CURSOR["id"]
    if surface.cursor_kind and surface.can_resume(surface.subscription(request)):
        return _CUTS_BY_CURSOR[surface.cursor_kind]
    return []
