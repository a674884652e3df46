"""The profiles in use, and which of them a request belongs to."""

from collections.abc import Collection, Iterable, Iterator

from stream_harness.model.errors import UsageError, unknown
from stream_harness.model.trace import Request, Response
from stream_harness.profiles.base import Profile, Surface
from stream_harness.profiles.langgraph.events import EVENTS, WEBSOCKET
from stream_harness.profiles.langgraph.runs import RUNS
from stream_harness.profiles.sse import EVENT_STREAM, SSE
from stream_harness.profiles.websocket import PlainWebSocket
from stream_harness.wire.sse import Block

_PLAIN_SSE = SSE.surfaces[0]
_PLAIN_WEBSOCKET = PlainWebSocket()


class Profiles:
    """`own` profiles are tried first. With `only`, no other profile claims a stream."""

    def __init__(self, own: Iterable[Profile] = (), only: Collection[str] = ()) -> None:
        self._by_name = {profile.name: profile for profile in own}
        for profile in (EVENTS, WEBSOCKET, RUNS, SSE):
            self._by_name.setdefault(profile.name, profile)
        claiming = [self[name] for name in only] or self
        self._specific = [one for p in claiming for one in p.surfaces if one is not _PLAIN_SSE]

    def __iter__(self) -> Iterator[Profile]:
        return iter(self._by_name.values())

    def __getitem__(self, name: str) -> Profile:
        if name not in self._by_name:
            raise UsageError(unknown("profile", name, self._by_name))
        return self._by_name[name]

    def get(self, name: str) -> Profile | None:
        return self._by_name.get(name)

    def surface_for(
        self, request: Request, response: Response | None = None, first: Block | None = None
    ) -> Surface | None:
        """None for what is no stream. `first` is the first event, where the request is no guide."""
        for surface in self._specific:
            if surface.claims(request):
                return surface
        upgraded = _PLAIN_WEBSOCKET.claims(request) or bool(response and response.status == 101)
        for surface in self._specific if first else ():
            if first and (surface.transport == "websocket") == upgraded:
                if surface.recognises(first):
                    return surface
        if upgraded:
            return _PLAIN_WEBSOCKET
        content_type = response.headers.get("content-type", "") if response else ""
        streams = _PLAIN_SSE.claims(request) or EVENT_STREAM in content_type.lower()
        return _PLAIN_SSE if streams else None

    def has_surface(self, name: str) -> bool:
        return any(surface.name == name for profile in self for surface in profile.surfaces)

    def is_side_request(self, request: Request) -> bool:
        path = request.url.partition("?")[0]
        known = any(profile.side_paths and profile.side_paths.search(path) for profile in self)
        return known and self.surface_for(request) is None
