"""Gives a server's gate its fault schedules: the user's scenarios, a search, or a sweep.

A server sees only when a reader leaves, how fast it reads, and the cursor it comes back with. The
rules reduce each finding to the one cut that gives that cursor, so no search is needed to shrink.
"""

from itertools import islice
from random import Random

from stream_harness.engine.context import RunContext
from stream_harness.engine.scenarios import Variation
from stream_harness.engine.search.sweep import ENDINGS
from stream_harness.engine.server.episodes import Episode, ThreadEpisode
from stream_harness.engine.server.gate import ServerGate
from stream_harness.engine.server.watch import Schedules
from stream_harness.faults.schedule import build_fault
from stream_harness.model.trace import FaultSpec
from stream_harness.protocols.base import Surface

_IN_THE_GATE = 6
_SPARE = 34
_SWEPT_BYTES = 1024
_SEEN_BY_A_SERVER = ("cut", "stall", "status", "latency", "empty-id", "missing-id")


class Generated:
    """Schedules for the surfaces of each episode, the same for the same seed."""

    def __init__(self, seed: object, each: int) -> None:
        self.seed, self.each = seed, each
        self._pools: dict[str, list[list[FaultSpec]]] = {}

    def __call__(self, episode: Episode, surface: Surface) -> Schedules:
        from stream_harness.engine.search import strategies
        from stream_harness.engine.search.drawing import draws

        if not _takes_schedules(episode, surface):
            return []
        if (transport := surface.transport) not in self._pools:
            strategy = strategies.schedules(transport, 4, 12, _SEEN_BY_A_SERVER)
            drawn = draws(strategy, (self.seed, transport))
            self._pools[transport] = list(islice(drawn, self.each + _SPARE))
        # Seeded by name, so that a case has the same schedules whatever else is selected.
        random = Random(f"{self.seed}/{episode.prefix(surface.profile)}/{surface.name}")
        return [("search", faults) for faults in random.sample(self._pools[transport], self.each)]


def _takes_schedules(episode: Episode, surface: Surface) -> bool:
    return bool(surface.cursor_kind) and (
        isinstance(episode, ThreadEpisode) or episode.family == "feed"
    )


def server_gate(context: RunContext, variations: list[Variation]) -> ServerGate:
    settings = context.settings
    builtin = "builtin" in (settings.scenario or ["builtin"]) and not settings.sweep
    own = [one for one in variations if not builtin or one.scenario.subject != "client"]
    generated = Generated(settings.seed, _IN_THE_GATE)

    def schedules(episode: Episode, surface: Surface) -> Schedules:
        if not _takes_schedules(episode, surface):
            return []
        if settings.sweep:
            is_first = episode.job is context.survey.jobs[0] and not episode.label
            cuts = (
                {"fault": "cut", "byte": at, "how": how}
                for at in range(_SWEPT_BYTES)
                for how in ENDINGS
            )
            return [("sweep", [cut]) for cut in cuts if is_first and surface is episode.surfaces[0]]
        scripted = [
            (one.name, one.faults)
            for one in own
            if surface.profile in (one.scenario.profiles or [surface.profile])
            and all(surface.transport in build_fault(fault).transports for fault in one.faults)
        ]
        return [*scripted, *(generated(episode, surface) if builtin else ())]

    return ServerGate(context.target, context.survey, context.judge, schedules, builtin)
