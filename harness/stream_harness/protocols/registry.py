"""The profiles in use, and which of them a request belongs to."""

from collections.abc import Collection, Iterable, Iterator

from stream_harness.model.errors import UsageError, unknown
from stream_harness.model.trace import Request, Response
from stream_harness.protocols.base import Profile, Surface
from stream_harness.protocols.langgraph.events import EVENTS, WEBSOCKET
from stream_harness.protocols.langgraph.runs import RUNS
from stream_harness.protocols.sse.surface import SSE
from stream_harness.protocols.unknown import PlainJsonLines
from stream_harness.protocols.websocket import PlainWebSocket
from stream_harness.wire.formats import JSON_LINES, format_of
from stream_harness.wire.sse import Block

CODED = {profile.name: profile for profile in (EVENTS, WEBSOCKET, RUNS, SSE)}
_PLAIN_SSE = SSE.surfaces[0]
_PLAIN_JSON_LINES = PlainJsonLines()
_PLAIN_WEBSOCKET = PlainWebSocket()


class Profiles:
    """`own` profiles are tried first. With `only`, no other profile claims a stream."""

    def __init__(self, own: Iterable[Profile] = (), only: Collection[str] = ()) -> None:
        self._by_name = {profile.name: profile for profile in own} | CODED
        self._only = [self[name] for name in only]
        self._last: tuple[Request, bool, Surface | None] | None = None

    def __iter__(self) -> Iterator[Profile]:
        yield from self._by_name.values()
        # The shipped files are read only once nothing before them has served.
        from stream_harness.protocols.yaml.load import shipped_profiles

        yield from (one for one in shipped_profiles() if one.name not in self._by_name)

    def __getitem__(self, name: str) -> Profile:
        if profile := self.get(name):
            return profile
        raise UsageError(unknown("profile", name, (one.name for one in self)))

    def get(self, name: str) -> Profile | None:
        return next((profile for profile in self if profile.name == name), None)

    def _specific(self, shipped: bool = True) -> Iterator[Surface]:
        for profile in self._only or self:
            yield from (one for one in profile.surfaces if one is not _PLAIN_SSE)
            if profile is RUNS and not shipped:
                return

    def _owner(self, request: Request, shipped: bool) -> Surface | None:
        """An exchange asks again as its answer comes, so the last is remembered."""
        last = self._last
        if not last or last[0] is not request or last[1] != shipped:
            owners = (s for s in self._specific(shipped) if s.claims(request) or s.is_side(request))
            self._last = last = request, shipped, next(owners, None)
        return last[2]

    def surface_for(
        self, request: Request, response: Response | None = None, first: Block | None = None
    ) -> Surface | None:
        """None for what is no stream. `first` is the first event, where the request is no guide."""
        content_type = response.headers.get("content-type", "") if response else ""
        announced = format_of(content_type)
        streamed = announced is not None
        # A call about a LangGraph thread is no reason to read the shipped files.
        if surface := self._owner(request, streamed or not request.url.startswith("/threads/")):
            if surface.claims(request):
                return None if response and surface.is_whole_answer(response) else surface
            return surface if announced is surface.format else None
        upgraded = _PLAIN_WEBSOCKET.claims(request) or bool(response and response.status == 101)
        if first:
            alike = (s for s in self._specific() if (s.transport == "websocket") == upgraded)
            if announced is JSON_LINES:
                alike = (surface for surface in alike if surface.format is JSON_LINES)
            if known := next((one for one in alike if one.recognises(first)), None):
                return known
            # With no request to go by, a stream is taken for what the user says that it is.
            if len(self._only) == 1 and not request.method and not upgraded:
                return self._only[0].surfaces[0]
        if upgraded:
            return _PLAIN_WEBSOCKET
        if _PLAIN_SSE.claims(request):
            return _PLAIN_SSE
        if announced is JSON_LINES:
            return _PLAIN_JSON_LINES
        return _PLAIN_SSE if streamed else None

    def has_surface(self, name: str) -> bool:
        return any(surface.name == name for profile in self for surface in profile.surfaces)

    def is_side_request(self, request: Request) -> bool:
        path = request.url.partition("?")[0]
        known = any(profile.side_paths and profile.side_paths.search(path) for profile in self)
        known = known or any(surface.is_side(request) for surface in self._specific())
        return known and self.surface_for(request) is None
