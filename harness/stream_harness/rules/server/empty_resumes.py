"""With no witness: resumes that the server ended with no event, though events remained."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from http import HTTPStatus

from stream_harness.model.verdict import Observation
from stream_harness.protocols.base import Event, Surface
from stream_harness.rules.evidence import Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.lineage import requester
from stream_harness.rules.wording import accuse, describe

# A response that stays empty for longer is a long poll, or an idle stream that timed out.
_AT_ONCE_SECONDS = 2.0

# Who asked, and with which cursor.
_Place = tuple[Hashable, str | None]


@dataclass
class _Knowledge:
    """What the other connections show about one cursor."""

    # The connection that gave it out.
    giver: Exchange
    # The first event that is known to follow it.
    following: Event | None = None
    # Whether a run's terminal event is at the cursor or before it.
    is_over: bool = False


def check_empty_resumes(source: Source) -> Iterator[Observation]:
    surface = source.surface
    empty = [stream for stream in source.streams if _is_empty_resume(surface, stream)]
    if not empty:
        return
    known = _knowledge(source, {_place(surface, stream) for stream in empty})
    served = {_place(surface, stream): stream for stream in source.streams if stream.sent.events}
    for stream in empty:
        place = _place(surface, stream)
        if place in known:
            served_later = place in served and served[place].request.t > stream.request.t
            yield from _judge(surface, stream, known[place], served_later)


def _is_empty_resume(surface: Surface, stream: Exchange) -> bool:
    response, end, sent = stream.response, stream.end, stream.sent
    if response is None or response.injected or stream.fired or not stream.knows_request:
        return False
    rejoins = surface.replays_from_start and not stream.subscription.starts_run
    if not (stream.is_resume or rejoins) or not surface.resumes_after_end:
        return False
    if response.status == HTTPStatus.NO_CONTENT:
        return True
    if sent.events or sent.refusals or stream.missing.keys() & {"body", "tail"}:
        return False
    at_once = end is not None and end.t - response.t < _AT_ONCE_SECONDS
    return stream.accepted and stream.ended_cleanly and at_once


def _place(surface: Surface, stream: Exchange, cursor: str | None = None) -> _Place:
    who = stream.subscription.filter if surface.shared else requester(stream)
    return who, cursor or stream.upstream_cursor


def _knowledge(source: Source, places: set[_Place]) -> dict[_Place, _Knowledge]:
    surface = source.surface
    cursors = {cursor for _, cursor in places}
    known: dict[_Place, _Knowledge] = {}
    for stream in source.accepted():
        # The places that this connection has passed, and that no event has followed yet.
        waiting = [_place(surface, stream)] if surface.replays_from_start else []
        is_over = False
        for event, key in zip(stream.sent.events, stream.sent.keys, strict=True):
            is_over = surface.is_terminal(event) or (is_over and not surface.stays_open)
            # An event with no id may be a ping, or an `end` that every connection gets.
            if key or surface.replays_from_start:
                for place in waiting:
                    knowledge = known.setdefault(place, _Knowledge(stream))
                    # A cursor covers every event that has it. The rule `id-unique` tells of those.
                    if not (event.cursor and event.cursor == place[1]):
                        knowledge.following = knowledge.following or event
                waiting = []
            if event.cursor and event.cursor in cursors:
                waiting.append(_place(surface, stream, event.cursor))
                known.setdefault(waiting[-1], _Knowledge(stream))
            for place in waiting:
                known[place].is_over |= is_over
    return known


def _judge(
    surface: Surface, stream: Exchange, known: _Knowledge, served_later: bool
) -> Iterator[Observation]:
    following, giver = known.following, known.giver
    existed = following is not None and following.t <= stream.request.t
    if stream.status == HTTPStatus.NO_CONTENT:
        if following and existed:
            message = "A resume was told that the stream is over, though events follow its cursor."
            events = describe([following])
            yield accuse(stream, "resume-complete", "ended-early", message, events=events)
        return
    if served_later or known.is_over:
        return
    was_broken = giver.end is not None and giver.end.how in ("fin", "rst")
    # A server that polls its clients says when to come back.
    invites_back = stream.sent.retry is not None or bool(stream.sent.bare)
    level = None
    if existed:
        why = "though events follow its cursor"
    elif b"data" in giver.sent.pending:
        why = "though the connection before it broke inside the next event"
    elif surface.always_terminal and giver.subscription.starts_run and not invites_back:
        why = "though the stream had not reached its terminal event"
    elif surface.shared and (was_broken or surface.always_terminal):
        why, level = "and nothing shows that the stream was over", "warning"
    else:
        # Nothing new had happened on a feed, or the stream had already ended cleanly.
        return
    yield accuse(
        stream,
        "resume-complete",
        "empty-resume",
        f"A resume got a success status but no event, {why}.",
        level=level,
        expected=f"the events after {stream.upstream_cursor or 'the start'}, or an error",
        seen=f"HTTP {stream.status}, and the end of the response",
        events=describe([following] if following else []),
    )
