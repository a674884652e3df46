"""Which deploy faults a gate tries: its own, those of scenarios, or drawn ones."""

from collections.abc import Iterator, Sequence
from random import Random

from stream_harness.engine.deploy.fleet import Fleet
from stream_harness.engine.deploy.options import REPLICA
from stream_harness.engine.scenarios import Variation
from stream_harness.engine.server.cases import SEARCH, Deploy
from stream_harness.faults import deploys
from stream_harness.faults.schedule import build_fault
from stream_harness.model.errors import UsageError, unknown
from stream_harness.model.trace import FaultSpec

_STORE_FAULTS = (deploys.StoreReset, deploys.StoreStall, deploys.StoreRefuse)
# The gentlest first, so that a server that never comes back has been tried with the others.
_REPLICA_FAULTS = (deploys.Pause, deploys.Restart, deploys.Kill)
_DRAWN_AT_A_TIME = 2
_MOST_DRAWN_FAULTS = 2
_DRAWN_AMONG_EVENTS = 24
_DRAWN_SECONDS = (0.2, 1, 3, 6)
_DRAWN_GRACE = (0.2, 10)


def usual_schedules(fleet: Fleet) -> list[Deploy]:
    """One case for each fault that can be done to this fleet."""
    return [Deploy(_name_of(spec), [spec]) for spec in _possible(fleet)]


def _name_of(spec: FaultSpec) -> str:
    place = spec.get("store") or spec.get("replica")
    return f"{spec['fault']}[{place}]" if place else str(spec["fault"])


def _possible(fleet: Fleet) -> Iterator[FaultSpec]:
    if not fleet.settings.deploy:
        return
    specs: list[FaultSpec] = [
        {"fault": fault.name, "store": store} for store in fleet.relays for fault in _STORE_FAULTS
    ]
    for fault in _REPLICA_FAULTS:
        specs += [{"fault": fault.name, "replica": place} for place in ("producer", "server")]
    specs.append({"fault": deploys.RollingRestart.name})
    yield from (spec for spec in specs if not _obstacle(spec, fleet))


def _obstacle(spec: FaultSpec, fleet: Fleet) -> str:
    """Why this fault cannot be done, if it cannot."""
    fault, settings = build_fault(spec), fleet.settings
    if not isinstance(fault, deploys.DeployFault):
        return "it cannot share a scenario with a fault that hits the server"
    if not settings.deploy:
        return "it needs --deploy"
    if isinstance(fault, deploys.StoreFault):
        if not fleet.relays:
            return "it needs --store"
        is_known = fault.store is None or fault.store in fleet.relays
        return "" if is_known else unknown("store", fault.store or "", fleet.relays)
    if isinstance(fault, deploys.Kill | deploys.Pause) and not settings.target_cmd:
        return "it needs --target-cmd, since only a process that we started gets a signal"
    if isinstance(fault, deploys.ReplicaFault) and fault.replica == "producer":
        return ""
    if len(fleet.replicas) == 1:
        return "it needs more than one replica"
    return "" if settings.target_cmd or REPLICA in fleet.restart_command else f"it needs {REPLICA}"


def is_deploy(variation: Variation) -> bool:
    return any(isinstance(build_fault(spec), deploys.DeployFault) for spec in variation.faults)


def written_schedules(fleet: Fleet, variations: Sequence[Variation]) -> list[Deploy]:
    written = list(filter(is_deploy, variations))
    for variation in written:
        for spec in variation.faults:
            if obstacle := _obstacle(spec, fleet):
                raise UsageError(f"scenario {variation.name}: fault {spec['fault']}: {obstacle}")
    return [Deploy(each.name, each.faults, each.scenario.profiles) for each in written]


def drawn_schedules(fleet: Fleet, seed: int, turn: int) -> list[Deploy]:
    """A few for one turn of a search, the same for the same seed."""
    random, possible = Random(f"{seed}/{turn}/deploy"), list(_possible(fleet))
    schedules = []
    for number in range(_DRAWN_AT_A_TIME if possible else 0):
        count = random.randint(1, _MOST_DRAWN_FAULTS)
        events = sorted(random.sample(range(1, _DRAWN_AMONG_EVENTS + 1), count))
        faults = [_varied(random.choice(possible), event, random) for event in events]
        schedules.append(Deploy(f"{SEARCH}[{turn * _DRAWN_AT_A_TIME + number + 1}]", faults))
    return schedules


def _varied(spec: FaultSpec, event: int, random: Random) -> FaultSpec:
    keys = build_fault(spec).__struct_fields__
    choices = {"seconds": _DRAWN_SECONDS, "grace": _DRAWN_GRACE}
    drawn = {key: random.choice(values) for key, values in choices.items() if key in keys}
    return spec | {"event": event} | drawn
