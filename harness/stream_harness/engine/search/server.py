"""Gives a server's gate its fault schedules: the user's scenarios, a search, or a sweep.

A server sees only when a reader leaves, how fast it reads, and the cursor it comes back with. The
rules reduce each finding to the one cut that gives that cursor, so no search is needed to shrink.
"""

from itertools import islice
from random import Random

from stream_harness.engine.context import RunContext
from stream_harness.engine.deploy.schedules import usual_schedules, written_schedules
from stream_harness.engine.scenarios import Variation
from stream_harness.engine.search.sweep import ENDINGS
from stream_harness.engine.server.cases import SEARCH, ReaderFaults
from stream_harness.engine.server.gate import ServerGate
from stream_harness.engine.server.run import ServerRun
from stream_harness.faults.schedule import build_fault
from stream_harness.model.trace import FaultSpec
from stream_harness.protocols.base import Surface

_IN_THE_GATE = 6
# The pool that each stream draws from is so much larger than its share.
_SPARE = 34
_MOST_FAULTS = 4
_AIMED_AMONG_EVENTS = 12
_SWEPT_BYTES = 1024
_SEEN_BY_A_SERVER = ("cut", "stall", "status", "latency", "empty-id", "missing-id")


class Generated:
    """Schedules for each stream of a gate, the same for the same seed."""

    def __init__(self, seed: object, each: int) -> None:
        self.seed, self.each = seed, each
        self._pools: dict[str, list[list[FaultSpec]]] = {}

    def __call__(self, run: ServerRun, surface: Surface) -> list[ReaderFaults]:
        if not run.plan.is_watched:
            return []
        # Seeded by name, so that a case has the same schedules whatever else is selected.
        random = Random(f"{self.seed}/{run.case(surface, SEARCH).prefix}/{surface.name}")
        drawn = random.sample(self._pool(surface.transport), self.each)
        return [ReaderFaults(SEARCH, faults) for faults in drawn]

    def _pool(self, transport: str) -> list[list[FaultSpec]]:
        from stream_harness.engine.search import strategies
        from stream_harness.engine.search.drawing import draws

        if transport not in self._pools:
            strategy = strategies.schedules(
                transport, _MOST_FAULTS, _AIMED_AMONG_EVENTS, _SEEN_BY_A_SERVER
            )
            drawn = draws(strategy, (self.seed, transport))
            self._pools[transport] = list(islice(drawn, self.each + _SPARE))
        return self._pools[transport]


def server_gate(context: RunContext, variations: list[Variation]) -> ServerGate:
    settings = context.settings
    builtin = "builtin" in (settings.scenario or ["builtin"]) and not settings.sweep
    own = [each for each in variations if not builtin or each.scenario.subject != "client"]
    generated = Generated(settings.seed, _IN_THE_GATE)
    swept: dict[Surface, ServerRun] = {}

    def schedules(run: ServerRun, surface: Surface) -> list[ReaderFaults]:
        if not run.plan.is_watched:
            return []
        if settings.sweep:
            # Each kind of stream is swept once, in its first run.
            is_first = surface is run.plan.surfaces[0] and swept.setdefault(surface, run) is run
            return _sweep() if is_first else []
        chosen = [ReaderFaults(each.name, each.faults) for each in own if _applies(each, surface)]
        # Where each reader costs a run, the usual gate spends none on a search.
        has_free_readers = surface.resumable and not run.plan.resumes_cost_runs
        return chosen + (generated(run, surface) if builtin and has_free_readers else [])

    fleet = context.target.fleet
    deploys = (usual_schedules(fleet) if builtin else []) + written_schedules(fleet, own)
    return ServerGate(
        context.target, context.survey, context.judge, schedules, not builtin, deploys
    )


def _sweep() -> list[ReaderFaults]:
    return [
        ReaderFaults("sweep", [{"fault": "cut", "byte": byte, "how": how}])
        for byte in range(_SWEPT_BYTES)
        for how in ENDINGS
    ]


def _applies(variation: Variation, surface: Surface) -> bool:
    profiles = variation.scenario.profiles or [surface.profile]
    faults = map(build_fault, variation.faults)
    return surface.profile in profiles and all(surface.transport in f.transports for f in faults)
