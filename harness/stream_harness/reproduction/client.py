"""A script that plays a client one stream from a stand-in server, and judges what it does."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from msgspec.structs import replace

from stream_harness.model.jsonvalue import parse_object
from stream_harness.model.trace import Record
from stream_harness.model.verdict import Finding
from stream_harness.peers.drivers.process import SCRIPTS
from stream_harness.protocols.base import Event
from stream_harness.protocols.clients import client_side
from stream_harness.protocols.scripts import script_support
from stream_harness.reproduction.checks import check_for
from stream_harness.reproduction.playlist import Playlist, kept_headers, recorded_turn
from stream_harness.reproduction.rendering import Language, NoScript, Script, render, render_file
from stream_harness.rules.client.application import ViewStory, views_of
from stream_harness.rules.client.chains import chains_in
from stream_harness.rules.evidence import Evidence

_LANGUAGES: tuple[Language, ...] = ("py", "mjs")
# By how a finding's rule and symptom begin: the check in the script. Each looks for its own bug
# only, so that one fix passes while the client's other bugs remain.
_CHECKS = {
    "backoff/absent": "no-wait",
    "backoff/flat": "flat-waits",
    "cursor-reset/": "cursor-kept",
    "cursor-tracks/cursor-ahead": "cursor-ahead",
    "cursor-tracks/cursor-behind": "twice",
    "cursor-tracks/cursor-dropped": "exact",
    "cursor-tracks/cursor-garbled": "exact",
    "cursor-tracks/subscription-changed": "query-kept",
    "dedup/": "twice",
    "delivery/doubled": "twice",
    "delivery/held-back": "held-back",
    "delivery/misread": "exact",
    "delivery/out-of-order": "exact",
    "delivery/raised": "exact",
    "delivery/view-differs": "exact",
    "no-silent-end/failure-swallowed": "failure-shown",
    "no-silent-end/hang": "hang",
    "no-silent-end/partial": "partial",
    "no-silent-end/quit-early": "partial",
    "phantom-event/": "phantom",
    "reconnect/": "gave-up",
    "retry-after/": "retry-after",
    "retry-limit/after-204": "told-to-stop",
    "retry-limit/endless": "endless",
    "single-run/": "second-run",
}
_NEED_ITEMS = ("phantom", "held-back")
_ABOUT_CONTENT = ("exact", "held-back")
_MARKER = "7654321"


def client_script(finding: Finding, evidence: Evidence, records: Sequence[Record]) -> Script:
    if not records:
        raise NoScript("no trace of its case was kept")
    call, chains = evidence.call, chains_in(evidence)
    if not (call and chains):
        raise NoScript("the trace does not say how the client was called")
    path, language = _application_of(call.client)
    story = ViewStory(evidence, call, views_of(call)[0], chains[0].surface, chains)
    if not _is_one_stream(story):
        raise NoScript(f"scripts do not cover {call.call} in {finding.profile}")
    check = _check_for(finding, story)
    playlist = Playlist(story, records)
    profile = evidence.profiles[story.surface.profile]
    side = client_side(profile)
    # A protocol that can be given made-up streams has no grammar that a shorter one would break.
    if side and side.writer and not (story.view.project or story.surface.has_channels):
        playlist.drop_spare_events(_first_not_shown(story, playlist, check))
        if check not in _ABOUT_CONTENT and not story.effects & {"splits", "stalls"}:
            playlist.shorten_data()
    arguments = {name: value for name, value in call.arguments.items() if value is not None}
    values = {"client": call.client, "call": call.call, "profile": call.profile, "given": arguments}
    application = render_file(path, language, variant=call.variant, **values)
    # A fix of the async client alone must not pass for a fix of both.
    variants = {
        variant: render_file(path, language, variant=variant, **values)
        for variant in finding.variants
    }
    first = next((stream for stream in story.streams if stream.accepted), story.streams[0])
    events = [entry.event for entry in playlist.entries]
    start = playlist.resume_points.get(arguments.get("last_event_id", ""), 0)
    replies = script_support(profile).replies(story.surface, first.subscription)
    return render(
        "client",
        language,
        finding=finding,
        client=call.client,
        check=check,
        application=application,
        variants=variants if len(set(variants.values())) > 1 else {},
        stream=[_entry(story, entry.event, entry.text) for entry in playlist.entries],
        start=start,
        result=story.view.project(events[start:]) if story.view.project else None,
        ignored=sorted({name for event in events for name in _ignored_fields(story, event)}),
        texts=sorted({text for event in events for text in _texts_in(story, event)}),
        resume_points=playlist.resume_points,
        carrier=_carrier(story),
        joins_live=story.surface.start_cursor is not None,
        headers=kept_headers(first),
        turns=playlist.turns(),
        other_streams=list(_other_streams(story, records)),
        replies={key: [[200, {}, body]] for key, body in replies.items()} | _replies(story),
        parameters=list(_filter_parameters(story)),
    )


def _is_one_stream(story: ViewStory) -> bool:
    """Whether the application reads one HTTP stream. On channels, it must read it as it comes."""
    if story.surface.transport == "websocket" or len(story.chains) > 1:
        return False
    if not story.surface.has_channels:
        return len(story.all_chains) == 1 and "views" not in story.call.arguments
    is_plain = story.call.arguments.keys().isdisjoint({"respond", "delay"})
    return is_plain and not story.view.project and len(views_of(story.call)) == 1


def _other_streams(story: ViewStory, records: Sequence[Record]) -> Iterator[list[Any]]:
    """The request and the answer of each subscription that the client makes for itself."""
    for chain in story.all_chains:
        if chain not in story.chains:
            first = chain.streams[0]
            yield [parse_object(first.request.body), recorded_turn(first, records)["body"]]


def _application_of(client: str) -> tuple[Path, Language]:
    name = client.partition(" ")[0].rpartition("/")[2]
    for language in _LANGUAGES:
        if (path := SCRIPTS / "applications" / f"{name}.{language}.jinja").is_file():
            return path, language
    raise NoScript(f"scripts cover the built-in drivers, and {name} has a driver of its own")


def _check_for(finding: Finding, story: ViewStory) -> str:
    check = check_for(finding, _CHECKS)
    if story.view.project and check in _NEED_ITEMS:
        raise NoScript("the call does not show single events")
    may_raise = story.unparsable or any(map(story.surface.is_failure, story.delivered))
    if story.lossy or (may_raise and check == "exact"):
        raise NoScript("the stream is damaged or fails, so more than one outcome is right")
    return check


def _first_not_shown(story: ViewStory, playlist: Playlist, check: str) -> int:
    shown = set(story.shown) if check in _ABOUT_CONTENT else None
    for position, entry in enumerate(playlist.entries):
        if shown is not None and story.sign(entry.event) not in shown:
            return position
    return 0


def _texts_in(story: ViewStory, event: Event) -> list[str]:
    """The pieces of the answer. A client with its own types may rewrite any other field."""
    if "typed" not in story.call.abilities or story.view.project:
        return []
    answer = set(_strings_in(story.surface.final_texts([event])))
    return sorted(answer.intersection(_strings_in(parse_object(event.data))))


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)


def _item(story: ViewStory, event: Event) -> list[Any]:
    if "typed" in story.call.abilities:
        return [*_texts_in(story, event)]
    if story.surface.has_channels:
        return [event.kind, event.key]
    item = story.surface.item(event)
    # A client that showed nothing has not said whether it parses the data.
    parses = story.field == "json" if story.items else story.call.call != "sse"
    gist: list[Any] = story.surface.gist(item, "json" if parses else "data")
    return gist


def _entry(story: ViewStory, event: Event, text: bytes) -> dict[str, Any]:
    entry: dict[str, Any] = {"text": text.decode("latin-1")}
    if not (story.view.project or story.view.hides(event)):
        entry["item"] = _item(story, event)
    return entry


def _ignored_fields(story: ViewStory, event: Event) -> set[str]:
    """The fields of the data that a client need not pass on as they are."""
    compared = story.surface.gist(story.surface.item(event), "json")[-1]
    if story.view.project or story.surface.has_channels or not isinstance(compared, dict):
        return set()
    return parse_object(event.data).keys() - compared.keys()


def _carrier(story: ViewStory) -> tuple[str, str]:
    """Where a resume has its cursor, found by asking the surface for one."""
    surface = story.surface
    if not (surface.resumable and surface.cursor_kind):
        return "", ""
    request = surface.request(replace(story.streams[-1].subscription, cursor=_MARKER))
    places = {"header": request.headers, "query": dict(parse_qsl(urlsplit(request.url).query))}
    for place, values in (places | {"body": parse_object(request.body)}).items():
        for name, value in values.items():
            if str(value) == _MARKER:
                return place, name
    raise NoScript("scripts read a cursor only from a header, the query or the top of a body")


def _replies(story: ViewStory) -> dict[str, list[Any]]:
    """What the calls that are no stream were answered, by their method and their path or name."""
    endpoint = urlsplit(story.streams[0].request.url).path
    replies: dict[str, list[Any]] = {}
    streams = [stream for chain in story.all_chains for stream in chain.streams]
    for exchange in story.evidence.exchanges:
        request, response = exchange.request, exchange.response
        if response and exchange not in streams and not story.evidence.role(exchange):
            path = urlsplit(request.url).path
            # Where all calls share one endpoint, the script gives its client the root for it.
            path = "/" if path == endpoint else path
            name = parse_object(request.body).get("method", path)
            reply = [response.status, kept_headers(exchange), exchange.body.decode("latin-1")]
            known = replies.setdefault(f"{request.method} {name}", [])
            if reply not in known[-1:]:
                known.append(reply)
    return replies


def _filter_parameters(story: ViewStory) -> Iterator[str]:
    """The parameters of the first request that say which events it wants."""
    first = story.streams[0]
    path, _, query = first.request.url.partition("?")
    pairs = parse_qsl(query)
    for name in dict(pairs):
        others = urlencode([pair for pair in pairs if pair[0] != name])
        without = story.surface.subscription(replace(first.request, url=f"{path}?{others}"))
        if without.filter != first.subscription.filter:
            yield name
