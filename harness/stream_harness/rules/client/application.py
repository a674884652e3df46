"""What one view of an application showed, beside what was delivered and what the run sent."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import msgspec

from stream_harness.model.jsonvalue import UNREADABLE, as_object, dump, parse
from stream_harness.model.trace import Call
from stream_harness.protocols.base import Event, Surface
from stream_harness.rules.client.chains import Chain, ending
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.wire.sse import Block

_encode_sorted = msgspec.json.Encoder(order="sorted").encode
# JavaScript cannot tell 1.0 from 1.
_WHOLE_FLOAT = re.compile(rb"\.0(?=[,\]}])")


def canonical(value: Any) -> bytes:
    """The same for values that clients in any language would call equal."""
    encoded = _encode_sorted(value)
    return _WHOLE_FLOAT.sub(b"", encoded) if b".0" in encoded else encoded


def meaning(event: Event) -> bytes:
    """The content, whichever way a fault has spread it over lines."""
    content = event.content
    is_spread = b"\n" in content and parse(content) is not UNREADABLE
    return content.replace(b"\n", b"") if is_spread else content


def views_of(call: Call) -> list[str]:
    return call.arguments.get("views") or [call.arguments.get("view", "events")]


class ViewStory:
    unparsable = False

    def __init__(
        self, evidence: Evidence, call: Call, name: str, surface: Surface, chains: list[Chain]
    ) -> None:
        self.evidence, self.call, self.name, self.surface = evidence, call, name, surface
        self.view = surface.view(name, {"call": call.call} | call.arguments)
        items = [one.value for one in evidence.seen if one.what == "item" and one.view == name]
        # A reply to a command is no event, though a client may pass it on as one.
        self.replies = [one for one in items if self._is_reply(one)]
        self.items = [one for one in items if not self._is_reply(one)]
        self.chains = [chain for chain in chains if self._serves(chain)] or chains
        self.streams = sorted(
            (stream for chain in self.chains for stream in chain.streams),
            key=lambda stream: stream.request.t,
        )
        # Where nothing resumes, nothing is ever sent again, so no client looks out for that.
        lossy = {"lossy"} if surface.resumable else {"lossy", "repeating"}
        self.lossy = any(stream.effects & lossy for chain in chains for stream in chain.streams)
        # A client that parses the data may make anything of data that is not JSON.
        if self.field == "json":
            sent = (event for stream in self.streams for event in stream.sent.events)
            self.unparsable = any(
                parse(one.data) is UNREADABLE and not self.view.hides(one) for one in sent
            )
        self._signatures: dict[tuple[Any, ...], bytes] = {}

    @cached_property
    def timed_out(self) -> bool:
        return any(one.what == "timeout" for one in self.evidence.seen)

    def _is_reply(self, item: Any) -> bool:
        on_socket = self.surface.transport == "websocket" and not self.view.project
        return on_socket and self.surface.decode(Block(b"", dump(item).encode())) is None

    def _serves(self, chain: Chain) -> bool:
        offered, wanted = chain.streams[-1].subscription.filter.channels, self.view.filter.channels
        if not self.surface.has_channels or not offered:
            return True
        if not wanted:
            return len(offered) > 4
        return any(name in offered or name.partition(":")[0] in offered for name in wanted)

    @cached_property
    def field(self) -> str:
        keys = {key for item in self.items for key in as_object(item)}
        fallback = "params" if "params" in self._shape else "data"
        return next((key for key in ("params", "json") if key in keys), fallback)

    @cached_property
    def _shape(self) -> dict[str, Any]:
        return self.surface.item(Event("", b"", b""))

    def signature(self, item: Any) -> bytes:
        return canonical(self.surface.gist(as_object(item), self.field))

    @cached_property
    def shown(self) -> list[bytes]:
        return [self.signature(item) for item in self.items]

    def sign(self, event: Event) -> bytes:
        known_as = (event.kind, event.scope, event.content, event.key)
        if known_as not in self._signatures:
            self._signatures[known_as] = self.signature(self.surface.item(event))
        return self._signatures[known_as]

    def _until_done(self, events: Iterable[Event]) -> list[Event]:
        """The events up to the one at which the application stops reading."""
        runs = 2 if "respond" in self.call.arguments else 1
        stop_at, read, ends = self.call.arguments.get("stop_at"), [], set()
        for event in events:
            read.append(event)
            if event.kind == stop_at or self.surface.is_terminal(event):
                ends.add(event.key)
                if len(ends) >= runs:
                    break
        return read

    @cached_property
    def deliveries(self) -> list[tuple[Event, bool]]:
        """The events that reached the client, each with whether it is sure to have read it."""
        found = []
        for chain in self.chains:
            for stream, following in zip(chain.streams, [*chain.streams[1:], None], strict=True):
                sure = _surely_read(stream, following)
                found += [(event, at < sure) for at, event in enumerate(stream.delivered.events)]
        found.sort(key=lambda delivery: delivery[0].t)
        return [one for one in found if self._is_for_view(one[0])]

    def _is_for_view(self, event: Event) -> bool:
        """Only a client that shares one stream among its views filters for itself."""
        if self.view.hides(event):
            return False
        return not self.surface.has_channels or self.surface.matches(self.view.filter, event)

    @cached_property
    def owed(self) -> list[Event]:
        """What was delivered, once each, up to where the application stops."""
        seen: set[object] = set()
        everything = [event for stream in self.streams for event in stream.delivered.events]
        fresh = []
        for event in sorted(everything, key=lambda event: event.t):
            identity = (event.key, event.kind, meaning(event))
            if event.key is None or identity not in seen:
                seen.add(identity)
                fresh.append(event)
        return list(filter(self._is_for_view, self._until_done(fresh)))

    def _wanted(self, events: Iterable[Event]) -> list[Event]:
        shown = (event for event in events if not self.view.hides(event))
        return [event for event in shown if self.surface.matches(self.view.filter, event)]

    @cached_property
    def witnessed(self) -> list[Event] | None:
        """The whole stream, from where the call asked to begin."""
        witness = next(
            (s.witness for s in self.evidence.sources if s.witness and s.surface is self.surface),
            None,
        )
        if witness is None:
            return None
        events = list(witness.delivered.events)
        first = self.streams[0].subscription if self.streams else None
        if first and self.surface.cursor_kind == "id" and not first.starts_run:
            own = self.call.arguments.get("last_event_id")
            begin = next((at + 1 for at, event in enumerate(events) if own and event.key == own), 0)
            if own is None and self.surface.start_cursor:
                # With no cursor, such a stream begins wherever the run happens to be.
                sent = {event.key for stream in self.streams for event in stream.sent.events[:1]}
                begin = next(
                    (at for at, event in enumerate(events) if event.key in sent), len(events)
                )
            events = events[begin:]
        return self._until_done(events)

    @cached_property
    def truth(self) -> list[Event] | None:
        return None if self.witnessed is None else self._wanted(self.witnessed)

    def lacking(self, events: Sequence[Event]) -> list[Event]:
        """What the run sent that is not among `events`, whose ids a fault may have changed."""
        have = Counter((event.kind, event.scope, meaning(event)) for event in events)
        lacking = []
        for event in self.truth or ():
            have[identity := (event.kind, event.scope, meaning(event))] -= 1
            if have[identity] < 0:
                lacking.append(event)
        return lacking

    def projection(self, events: Sequence[Event]) -> tuple[list[Any], list[Any]]:
        """The right items and the application's, without the fields that it does not report."""
        assert self.view.project
        right, shown = self.view.essence(self.view.project(events)), self.view.essence(self.items)
        if not self.view.final and len(right) == len(shown):
            pairs = [_common_fields(one, other) for one, other in zip(right, shown, strict=True)]
            return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return right, shown


def _common_fields(right: Any, shown: Any) -> tuple[Any, Any]:
    if not (as_object(right).keys() & {"id", "path"} and isinstance(shown, dict)):
        return right, shown
    fields = [name for name in right if name in shown]
    return {name: right[name] for name in fields}, {name: shown[name] for name in fields}


def _surely_read(stream: Exchange, following: Exchange | None) -> int:
    """A broken connection may take unread bytes with it. The next cursor shows how far it got."""
    events = stream.delivered.events
    if stream.end is None or ending(stream).startswith("clean"):
        return len(events)
    if not ending(stream) and following is None:
        return len(events)
    cursor = following.subscription.cursor if following else None
    return next((at + 1 for at, event in enumerate(events) if cursor and event.cursor == cursor), 0)
