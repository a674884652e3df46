"""One stream of a server run, with the witness that all its other readers are compared with."""

from collections.abc import Callable
from itertools import product

from msgspec.structs import replace

from stream_harness.engine import clock
from stream_harness.engine.server.cases import NO_CREDENTIALS, OTHER_USER, UNCUT
from stream_harness.engine.server.protocol import RunPlan, StreamAddress
from stream_harness.engine.server.readers import Probe, ReaderPool
from stream_harness.protocols.base import Event, Filter, Subscription

# How long a reader that is owed events waits for the next.
PATIENCE = 2.5
# The same once the run is over, when a longer silence is a hang.
PATIENCE_AT_THE_END = 4 * PATIENCE
# How long a reader gets to connect.
ATTACH_SECONDS = 10
# After so long a silence behind a run's last event, no more of that run is on its way.
_QUIET_ON_A_LASTING_STREAM = 0.25
_QUIET_BEFORE_CLOSING = 1
# How far a rejoining reader reads past the point where history gives way to live events.
PAST_THE_SEAM = 10
# The patience for an answer that may rightly be silence.
GLANCE = 1.0
# No further reader is started on a run whose readers have got so many bytes.
MOST_BYTES_READ = 200 << 20

# The name of the case for an aspect, or None if that case is not run.
CaseNames = Callable[[str], str | None]


class Watch:
    """`fallback` is the case of the readers that every case needs."""

    def __init__(
        self,
        pool: ReaderPool,
        plan: RunPlan,
        address: StreamAddress,
        case_for: CaseNames,
        fallback: str,
    ) -> None:
        self.pool, self.plan, self.surface = pool, plan, address.surface
        self.case_for, self.fallback = case_for, fallback
        self.opened_by_request = address.request is not None
        self.witness = Probe(
            self.surface,
            Subscription(address.source),
            case_for(UNCUT) or fallback,
            "witness",
            opening=address.request,
            reconnects=not plan.resumes_cost_runs,
        )

    async def attach(self) -> None:
        """Returns once other readers can name the stream, or the witness has given up."""
        witness = self.pool.start(self.witness)

        def is_known() -> bool:
            if not witness.connected:
                return False
            can_be_named = self.surface.can_resume(witness.position)
            return witness.done or can_be_named or not self.plan.can_be_joined

        # Some servers send no headers until the first event, which only a run can bring.
        starts_run = self.opened_by_request and self.plan.purpose not in ("feed", "listen")
        patience = self.pool.target.settings.run_timeout if starts_run else ATTACH_SECONDS
        await clock.wait_until(is_known, patience)

    @property
    def source(self) -> str:
        return self.witness.position.source

    def cursors(self) -> list[str]:
        """Each cursor that the witness was given, oldest first."""
        given = self.witness.follower.cursors_given if self.witness.follower else []
        return list(dict.fromkeys(filter(None, given)))

    def reader(self, case: str, cursor: str | None = None, wanted: Filter | None = None) -> Probe:
        """A reader that is not started yet."""
        asked = replace(self.witness.position, cursor=cursor, filter=wanted or Filter())
        if not self.surface.can_resume(asked):
            # Only a cursor names this stream, so its first is the nearest to the start.
            asked = replace(asked, cursor=next(iter(self.cursors()), None))
        reconnects = not self.plan.resumes_cost_runs
        return Probe(self.surface, asked, case, reconnects=reconnects)

    def outsiders(self) -> list[Probe]:
        """Readers without the first user's credentials. One event shows that they can read."""
        outsiders = []
        # A server may check the owner of a fresh request, and not of one with a cursor.
        cursors = [self.surface.start_cursor, *self.cursors()[:1]]
        for aspect, cursor in product((OTHER_USER, NO_CREDENTIALS), cursors):
            if case := self.case_for(aspect):
                probe = self.reader(case, cursor)
                probe.role = "other-user" if aspect == OTHER_USER else "anonymous"
                probe.goal = lambda probe: len(probe.events) >= PAST_THE_SEAM
                outsiders.append(probe)
        return outsiders

    def latest_cursor(self, back: int = 0) -> tuple[int, str | None]:
        """The last cursor at least `back` events ago, and how many events it covers."""
        events = self.witness.events
        for at in range(len(events) - 1 - back, -1, -1):
            if events[at].cursor:
                return at + 1, events[at].cursor
        return 0, self.surface.start_cursor

    def last_owed(self, probe: Probe) -> Event | None:
        """The witness's latest event that this reader asked for."""
        wanted = probe.subscription.filter
        events = reversed(self.witness.events)
        return next((event for event in events if self.surface.matches(wanted, event)), None)

    def has_told_of_end(self, runs: int) -> bool:
        """Whether the witness knows that so many runs are over, with nothing more on its way."""
        witness = self.witness
        if witness.done:
            return True
        if not self.surface.stays_open:
            return witness.ended and witness.silence > _QUIET_BEFORE_CLOSING
        is_quiet = witness.silence > _QUIET_ON_A_LASTING_STREAM
        return is_quiet and sum(map(self.surface.is_terminal, witness.events)) >= runs
