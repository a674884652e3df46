"""The events that reached a client's socket, and which of them it must have read."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from stream_harness.protocols.base import Event, Surface
from stream_harness.rules.client.chains import Chain, ending
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.sameness import meaning


class Received(NamedTuple):
    event: Event
    surely_read: bool
    # Equal for an event and its repeats.
    identity: Hashable


def received_on(surface: Surface, chains: list[Chain]) -> list[Received]:
    """In the order of their arrival."""
    received: list[Received] = []
    for chain in chains:
        for stream, following in zip(chain.streams, [*chain.streams[1:], None], strict=True):
            read = _surely_read(stream, following)
            for index, (event, identity) in enumerate(_identified(surface, stream)):
                received.append(Received(event, index < read, identity))
    return sorted(received, key=lambda delivery: delivery.event.t)


def _identified(surface: Surface, stream: Exchange) -> Iterator[tuple[Event, Hashable]]:
    times_seen: Counter[Hashable] = Counter()
    for index, event in enumerate(stream.delivered.events):
        content = (event.kind, meaning(event))
        if event.key is not None:
            yield event, (event.key, content)
        elif surface.replays_from_start and not surface.has_snapshots:
            # Of equal events, a replay's third is the first connection's third.
            times_seen[content] += 1
            yield event, (times_seen[content], content)
        else:
            yield event, (stream.request.conn, index)


def _surely_read(stream: Exchange, following: Exchange | None) -> int:
    """How many of its events the client must have read. A break may take unread bytes with it."""
    events, how = stream.delivered.events, ending(stream)
    # A client may leave a connection at data that it cannot parse, and ask again.
    left_early = following is not None and "garbles" in stream.effects
    is_whole = stream.end is None or how.startswith("clean") or (not how and following is None)
    if is_whole and not left_early:
        return len(events)
    # The next connection's cursor shows how far it got.
    cursor = following.subscription.cursor if following else None
    cursors = [event.cursor for event in events] if cursor else []
    return cursors.index(cursor) + 1 if cursor in cursors else 0
