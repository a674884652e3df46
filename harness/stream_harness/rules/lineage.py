"""Tells apart the tabs, users and requests that share a URL in a capture."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from heapq import heappop, heappush
from itertools import count
from math import inf

from stream_harness.rules.exchange import Exchange
from stream_harness.traces.secrets import SESSION_COOKIE, names_credential

# Each connection that was followed by another of the same reader, and that other.
_Links = dict[Exchange, Exchange]
# Filler with no number at its end is the same for every secret of its length.
_UNNUMBERED_FILLER = re.compile(r"\*{3}(?![*/\d])")
_DEVICE = ("user-agent", "x-forwarded-for")


def requester(stream: Exchange) -> Hashable:
    """What a server can go by, besides the URL, in choosing which events to send."""
    request = stream.request
    credentials = {
        name: value
        for name, value in request.headers.items()
        if names_credential(name, "transport")
    }
    # Other cookies, such as a load balancer's, can change with every response.
    cookies = (pair.strip() for pair in credentials.pop("cookie", "").split(";"))
    session = frozenset(pair for pair in cookies if SESSION_COOKIE.search(pair.partition("=")[0]))
    question = "" if stream.surface and stream.surface.shared else request.body
    return request.headers.get("host"), question, frozenset(credentials.items()), session


def is_anonymised(stream: Exchange) -> bool:
    """Whether redaction may have made two users look like one."""
    return any(
        map(_UNNUMBERED_FILLER.search, (stream.request.url, *stream.request.headers.values()))
    )


def lineages(streams: Sequence[Exchange]) -> list[list[Exchange]]:
    """The connections of each reader, in order. A cursor is better evidence than a time."""
    if len(streams) < 2:
        return [[stream] for stream in streams]
    requesters: dict[Exchange, Hashable] = {
        stream: (requester(stream), *map(stream.request.headers.get, _DEVICE)) for stream in streams
    }
    links: _Links = {}
    if any(stream.is_resume for stream in streams):
        reached = {stream: _reached(stream) for stream in streams}
        _link_by_cursor(reached, requesters, links)
        # A token can be renewed between two connections.
        _link_by_cursor(reached, {}, links)
    _link_by_time(requesters, links)
    later = set(links.values())
    found = [[stream] for stream in streams if stream not in later]
    for lineage in found:
        while lineage[-1] in links:
            lineage.append(links[lineage[-1]])
    return found


def _reached(stream: Exchange) -> str | None:
    """The cursor that a reader has once the connection is over."""
    events, cursor = stream.delivered.events, stream.subscription.cursor
    # An id can also come in a block that is no event. Only the events after it can outdo it.
    first_after = 0
    for events_before, block in stream.delivered.bare:
        if block.id is not None:
            cursor, first_after = block.id, events_before
    for index in reversed(range(first_after, len(events))):
        if events[index].cursor is not None:
            return events[index].cursor
    return cursor


def _link_by_cursor(
    reached: dict[Exchange, str | None], requesters: dict[Exchange, Hashable], links: _Links
) -> None:
    waiting: dict[Hashable, list[Exchange]] = defaultdict(list)
    later = set(links.values())
    for stream, cursor in reached.items():
        who = requesters.get(stream)
        earlier = waiting[who, stream.subscription.cursor]
        if stream.is_resume and earlier and stream not in later:
            links[earlier.pop()] = stream
        if stream not in links:
            waiting[who, cursor].append(stream)


def _link_by_time(requesters: dict[Exchange, Hashable], links: _Links) -> None:
    """What is left follows the connection of its requester that ended last."""
    under_way: dict[Hashable, list[tuple[float, int, Exchange]]] = defaultdict(list)
    ended: dict[Hashable, list[Exchange]] = defaultdict(list)
    later, number = set(links.values()), count()
    for stream, who in requesters.items():
        while under_way[who] and under_way[who][0][0] <= stream.request.t:
            ended[who].append(heappop(under_way[who])[2])
        if stream not in later:
            if ended[who]:
                links[ended[who].pop()] = stream
            elif stream.is_resume and under_way[who]:
                links[heappop(under_way[who])[2]] = stream
        if stream not in links:
            heappush(under_way[who], (stream.end.t if stream.end else inf, next(number), stream))
