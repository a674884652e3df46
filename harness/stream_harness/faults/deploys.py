"""Faults that hit the server itself or its stores. The server's gate carries them out."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_harness.faults.base import Count, Fault, Seconds, Word
from stream_harness.faults.frames import Transport

_Grace = Annotated[Seconds, Meta(description="how long the server has to exit before SIGKILL")]
_Length = Annotated[Seconds, Meta(description="how long it lasts")]


class DeployFault(Fault, frozen=True):
    """Is aimed by `event` and `kind`, counted across the connections of the run's first reader."""

    effects = ("breaking", "disrupts-server")

    def __post_init__(self) -> None:
        unfit = ("request", "subscription", "connection", "reconnect", "byte", "times", "every")
        self.refuse(*unfit, because="it hits the server, and not one connection")
        if self.event == "last":
            raise ValueError("'event' must be a number: at the last one, the run is over")

    @property
    def transports(self) -> frozenset[Transport]:
        return frozenset()


class ReplicaFault(DeployFault, frozen=True):
    replica: Annotated[
        Literal["producer", "server"],
        Meta(description="the replica that started the run, or one that only serves readers"),
    ] = "producer"


class Restart(ReplicaFault, frozen=True):
    """Sends a replica SIGTERM, and starts it again once it has exited.

    For a server that runs elsewhere, it runs `--restart-cmd`.
    """

    name = "restart"

    grace: _Grace = 10


class Kill(ReplicaFault, frozen=True):
    """Sends a replica SIGKILL, and starts it again."""

    name = "kill"


class Pause(ReplicaFault, frozen=True):
    """Freezes a replica for a while, as a long garbage collection or a migration does."""

    name = "pause"

    seconds: _Length = 3


class RollingRestart(DeployFault, frozen=True):
    """Restarts each replica in turn, beginning with the one that started the run."""

    name = "rolling-restart"

    grace: _Grace = 10


class StoreFault(DeployFault, frozen=True):
    store: Annotated[Word | None, Meta(description="its name in `--store`; all if left out")] = None


class StoreReset(StoreFault, frozen=True):
    """Resets the server's connections to its store, several times.

    It resets by turns only those that just listen, if there are any, and all of them, which it does
    last. What a subscriber misses is otherwise a race with the writer's own reconnect.
    """

    name = "store-reset"

    count: Annotated[Count, Meta(description="how often")] = 8
    seconds: Annotated[Seconds, Meta(description="the time between two resets")] = 0.25


class StoreStall(StoreFault, frozen=True):
    """Holds back all bytes between the server and its store for a while."""

    name = "store-stall"

    seconds: _Length = 2


class StoreRefuse(StoreFault, frozen=True):
    """Resets the server's connections to its store, and refuses new ones for a while."""

    name = "store-refuse"

    seconds: _Length = 2
