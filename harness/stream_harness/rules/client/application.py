"""What one view of an application showed, beside what was delivered and what the run sent."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

from stream_harness.model.jsonvalue import UNREADABLE, as_object, dump, parse
from stream_harness.model.trace import Call, Seen
from stream_harness.model.verdict import Violation
from stream_harness.protocols.base import Event, Surface
from stream_harness.rules.client.chains import Chain
from stream_harness.rules.client.received import Received, received_on
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.sameness import canonical, meaning
from stream_harness.rules.wording import accuse
from stream_harness.wire.sse import Block

# A client's own watcher asks for no more channels than this, and a view of everything for more.
_NARROW_SUBSCRIPTION = 4


def views_of(call: Call) -> list[str]:
    return call.arguments.get("views") or [call.arguments.get("view", "events")]


def last_word(evidence: Evidence) -> Seen | None:
    """How the call ended, if the trace goes that far."""
    return next((seen for seen in evidence.seen if seen.what in ("end", "error", "timeout")), None)


class ViewStory:
    """An item and the event that it stands for have the same signature."""

    def __init__(
        self, evidence: Evidence, call: Call, name: str, surface: Surface, chains: list[Chain]
    ) -> None:
        self.evidence, self.call, self.name, self.surface = evidence, call, name, surface
        self.view = surface.view(name, {"call": call.call} | call.arguments)
        self.reports = [seen for seen in evidence.seen if seen.what == "item" and seen.view == name]
        # A reply to a command is no event, though a client may pass it on as one.
        self.replies = [seen.value for seen in self.reports if self._is_reply(seen.value)]
        self.items = [seen.value for seen in self.reports if not self._is_reply(seen.value)]
        self.all_chains = chains
        self.all_streams = [stream for chain in chains for stream in chain.streams]
        # Those that carry this view's events.
        self.chains = [chain for chain in chains if self._serves(chain)] or chains
        self.streams = sorted(
            (stream for chain in self.chains for stream in chain.streams),
            key=lambda stream: stream.request.t,
        )
        self.effects = {effect for stream in self.all_streams for effect in stream.effects}
        # No client looks out for a repeat where nothing resumes, or where events have no identity.
        knows_repeats = surface.resumable and (surface.cursor_kind or surface.promises_dedup)
        unnoticeable = {"lossy"} if knows_repeats else {"lossy", "repeating"}
        self.lossy = bool(self.effects & unnoticeable)
        self._signatures: dict[tuple[Any, ...], bytes] = {}

    def accuse(self, rule: str, symptom: str, message: str, **more: Any) -> Violation:
        return accuse(self.streams[-1], rule, symptom, message, "client", **more)

    @cached_property
    def timed_out(self) -> bool:
        return any(seen.what == "timeout" for seen in self.evidence.seen)

    def _is_reply(self, item: Any) -> bool:
        on_socket = self.surface.transport == "websocket" and not self.view.project
        return on_socket and self.surface.decode(Block(b"", dump(item).encode())) is None

    def _serves(self, chain: Chain) -> bool:
        offered, wanted = chain.streams[-1].subscription.filter.channels, self.view.filter.channels
        if not self.surface.has_channels or not offered:
            return True
        if not wanted:
            return len(offered) > _NARROW_SUBSCRIPTION
        return any(name in offered or name.partition(":")[0] in offered for name in wanted)

    @cached_property
    def field(self) -> str:
        """The key under which the driver's items hold an event's data."""
        keys = {key for item in self.items for key in as_object(item)}
        fallback = "params" if "params" in self.surface.item(Event("", b"", b"")) else "data"
        return next((key for key in ("params", "json") if key in keys), fallback)

    def is_unparsable(self, event: Event) -> bool:
        """Whether this client parses data as JSON, and the event's is none."""
        return self.field == "json" and parse(event.data) is UNREADABLE

    @cached_property
    def unparsable(self) -> list[Event]:
        """What the server itself sent that this client cannot parse."""
        if self.field != "json":
            return []
        sent = (event for stream in self.streams for event in stream.sent.events)
        return [event for event in sent if self.is_unparsable(event) and not self.view.hides(event)]

    def signature(self, item: Any) -> bytes:
        gist = self.surface.typed_gist if "typed" in self.call.abilities else self.surface.gist
        return canonical(gist(as_object(item), self.field))

    @cached_property
    def shown(self) -> list[bytes]:
        return [self.signature(item) for item in self.items]

    def sign(self, event: Event) -> bytes:
        known_as = (event.kind, event.scope, event.content, event.key)
        if (signature := self._signatures.get(known_as)) is None:
            signature = self._signatures[known_as] = self.signature(self.surface.item(event))
        return signature

    def is_last(self, event: Event) -> bool:
        """Whether the application stops reading a run at this event."""
        return event.kind == self.call.arguments.get("stop_at") or self.surface.is_terminal(event)

    @cached_property
    def got_its_end(self) -> bool:
        """Whether the event at which the application stops was delivered, on any connection."""
        events = (event for stream in self.all_streams for event in stream.delivered.events)
        return any(map(self.is_last, events))

    def _until_done(self, events: Iterable[Event]) -> list[Event]:
        runs = 2 if "respond" in self.call.arguments else 1
        read, ends = [], set()
        for event in events:
            read.append(event)
            if self.is_last(event):
                ends.add(event.key)
                if len(ends) >= runs:
                    break
        return read

    @cached_property
    def _received(self) -> list[Received]:
        return received_on(self.surface, self.chains)

    @cached_property
    def deliveries(self) -> list[Received]:
        """The view's events as they reached the client, repeats included."""
        return [delivery for delivery in self._received if self._is_for_view(delivery.event)]

    @cached_property
    def delivered(self) -> list[Event]:
        return [delivery.event for delivery in self.deliveries]

    @cached_property
    def delivered_signatures(self) -> list[bytes]:
        return [self.sign(event) for event in self.delivered]

    @cached_property
    def shows_each_delivery(self) -> bool:
        """Whether the items are just the deliveries, in order. Most checks then have no work."""
        return self.shown == self.delivered_signatures

    @cached_property
    def once_each(self) -> list[Event]:
        """The deliveries less their repeats, which look the same to the application."""
        by_identity = {
            (event.key or identity, signature): event
            for (event, _, identity), signature in zip(
                self.deliveries, self.delivered_signatures, strict=True
            )
        }
        return list(by_identity.values())

    def _is_for_view(self, event: Event) -> bool:
        """Only a client that shares one stream among its views filters for itself."""
        if self.view.hides(event):
            return False
        return not self.surface.has_channels or self.surface.matches(self.view.filter, event)

    @cached_property
    def owed(self) -> list[Event]:
        """What was delivered, once each, up to where the application stops."""
        first_of_each: dict[Hashable, Event] = {}
        for event, _, identity in self._received:
            first_of_each.setdefault(identity, event)
        return list(filter(self._is_for_view, self._until_done(first_of_each.values())))

    @cached_property
    def read_until(self) -> float:
        """When the last event that the application is known to have shown had arrived."""
        if self.view.project:
            return -1
        if self.shows_each_delivery:
            return max((event.t for event in self.delivered), default=-1)
        times_shown, times_delivered = Counter(self.shown), Counter(self.delivered_signatures)
        # Of events that look alike, none is known to have been shown unless all were.
        not_all_shown = times_delivered - times_shown
        times = (event.t for event in self.delivered if self.sign(event) not in not_all_shown)
        return max(times, default=-1)

    @cached_property
    def witnessed(self) -> list[Event] | None:
        """The whole stream, from where the call asked to begin."""
        sources = (source for source in self.evidence.sources if source.surface is self.surface)
        witness = next((source.witness for source in sources if source.witness), None)
        if witness is None:
            return None
        events = list(witness.delivered.events)
        return self._until_done(events[self._beginning_in(events) :])

    def _beginning_in(self, events: list[Event]) -> int:
        if self.surface.cursor_kind != "id" or self.streams[0].subscription.starts_run:
            return 0
        keys = [event.key for event in events]
        callers_own = self.call.arguments.get("last_event_id")
        if callers_own is None and self.surface.start_cursor:
            # With no cursor, such a stream begins wherever the run happens to be.
            firsts = {event.key for stream in self.streams for event in stream.sent.events[:1]}
            return next((index for index, key in enumerate(keys) if key in firsts), len(keys))
        return keys.index(callers_own) + 1 if callers_own and callers_own in keys else 0

    @cached_property
    def truth(self) -> list[Event] | None:
        """The view's part of the whole stream. None where there was no witness."""
        if self.witnessed is None:
            return None
        visible = (event for event in self.witnessed if not self.view.hides(event))
        return [event for event in visible if self.surface.matches(self.view.filter, event)]

    def _is_summed_up(self, events: Sequence[Event]) -> bool:
        """Whether a resume's snapshot has made up for the events that never came."""
        surface = self.surface
        if not (len(self.streams) > 1 and any(map(surface.is_snapshot, events))):
            return False
        truth = self.truth or []
        if any(map(surface.is_terminal, truth)) and not any(map(surface.is_terminal, events)):
            return False
        return bool(surface.final_texts(events) == surface.final_texts(truth))

    def lacking(self, events: Sequence[Event]) -> list[Event]:
        """What the run sent that is not among `events`, whose ids a fault may have changed."""
        if self._is_summed_up(events):
            return []
        left = Counter((event.kind, event.scope, meaning(event)) for event in events)
        lacking = []
        for event in self.truth or ():
            identity = (event.kind, event.scope, meaning(event))
            left[identity] -= 1
            if left[identity] < 0:
                lacking.append(event)
        return lacking

    @cached_property
    def true_projection(self) -> tuple[list[Any], list[Any]]:
        """The projection of the whole stream."""
        return self.projection(self.truth or [])

    def projection(self, events: Sequence[Event]) -> tuple[list[Any], list[Any]]:
        """The right items and the application's, without the fields that it does not report."""
        assert self.view.project
        right, shown = self.view.essence(self.view.project(events)), self.view.essence(self.items)
        if self.view.final or len(right) != len(shown):
            return right, shown
        pairs = list(map(_common_fields, right, shown))
        return [right for right, _ in pairs], [shown for _, shown in pairs]


def _common_fields(right: Any, shown: Any) -> tuple[Any, Any]:
    if not (as_object(right).keys() & {"id", "path"} and isinstance(shown, dict)):
        return right, shown
    fields = [name for name in right if name in shown]
    return {name: right[name] for name in fields}, {name: shown[name] for name in fields}
