"""The profiles in use, and which of them a request belongs to."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from stream_harness.model.errors import UsageError, unknown
from stream_harness.model.extensions import load_extensions
from stream_harness.model.trace import Request, Response
from stream_harness.protocols.base import Profile, Surface
from stream_harness.protocols.unknown import PlainJsonLines
from stream_harness.protocols.websocket import PlainWebSocket
from stream_harness.wire.formats import JSON_LINES, format_of
from stream_harness.wire.sse import Block

# Built-in protocols are named and not imported, so that what uses the registry depends on none.
_PLAIN = "sse.surface:SSE"
_CODED = ("langgraph.events:EVENTS", "langgraph.events:WEBSOCKET", "langgraph.runs:RUNS", _PLAIN)
_SHIPPED_FILES = "yaml.load:shipped_profiles"
_FILE_READER = "yaml.load:load_profile"

_PLAIN_JSON_LINES = PlainJsonLines()
_PLAIN_WEBSOCKET = PlainWebSocket()
_registered: dict[str, Profile] = {}


@cache
def _built_in(name: str) -> Any:
    return resolve_name(f"{__package__}.{name}")


def read_profile(path: Path) -> Profile:
    profile: Profile = _built_in(_FILE_READER)(path)
    return profile


def register_profile(profile: Profile | str | PathLike[str]) -> Profile:
    """Adds a profile, or the one in a YAML file. It takes the place of any other of its name."""
    if not isinstance(profile, Profile):
        profile = read_profile(Path(profile))
    if not profile.surfaces:
        raise UsageError(f"the profile {profile.name} has no surface")
    for surface in profile.surfaces:
        if getattr(surface, "profile", None) != profile.name or not hasattr(surface, "name"):
            kind = type(surface).__name__
            raise UsageError(f"{kind} needs a `name`, and `profile = {profile.name!r}`")
    _registered[profile.name] = profile
    return profile


def registered_profiles() -> list[Profile]:
    load_extensions()
    return list(_registered.values())


class Profiles:
    """`own` profiles come first, then registered ones, then the built-in ones.

    The first of each name is used. With `only`, no other profile claims a stream.
    """

    def __init__(self, own: Iterable[Profile] = (), only: Collection[str] = ()) -> None:
        self._by_name: dict[str, Profile] = {}
        for profile in (*own, *registered_profiles(), *map(_built_in, _CODED)):
            self._by_name.setdefault(profile.name, profile)
        self._plain_sse: Surface = _built_in(_PLAIN).surfaces[0]
        roots = {profile.path_root for profile in self._by_name.values()}
        self._path_roots = tuple(f"{root}/" for root in roots if root)
        self._only = [self[name] for name in only]
        self._last: tuple[Request, bool, Surface | None] | None = None

    def __iter__(self) -> Iterator[Profile]:
        yield from self._by_name.values()
        # The shipped files are read only once nothing before them has served.
        shipped = _built_in(_SHIPPED_FILES)()
        yield from (profile for profile in shipped if profile.name not in self._by_name)

    def __getitem__(self, name: str) -> Profile:
        if profile := self.get(name):
            return profile
        raise UsageError(unknown("profile", name, (profile.name for profile in self)))

    def get(self, name: str) -> Profile | None:
        known = self._by_name.get(name)
        return known or next((profile for profile in self if profile.name == name), None)

    def _specific(self, shipped: bool = True) -> Iterator[Surface]:
        """Every surface but the plain one, which takes whatever the others leave."""
        for profile in self._only or (self if shipped else self._by_name.values()):
            yield from (surface for surface in profile.surfaces if surface is not self._plain_sse)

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
        # A call to one of a loaded profile's own paths is no reason to read the shipped files.
        surface = self._owner(request, streamed or not request.url.startswith(self._path_roots))
        if surface and response and not self._only and surface.disowns(response, first):
            surface = None
        if surface:
            if surface.claims(request):
                return None if response and surface.is_whole_answer(response) else surface
            return surface if announced is surface.format else None
        upgraded = _PLAIN_WEBSOCKET.claims(request) or bool(response and response.status == 101)
        if first:
            alike = (s for s in self._specific() if (s.transport == "websocket") == upgraded)
            if announced is JSON_LINES:
                alike = (surface for surface in alike if surface.format is JSON_LINES)
            if known := next((surface for surface in alike if surface.recognises(first)), None):
                return known
            # With no request to go by, a stream is taken for what the user says that it is.
            if len(self._only) == 1 and not request.method and not upgraded:
                return self._only[0].surfaces[0]
        if upgraded:
            return _PLAIN_WEBSOCKET
        if self._plain_sse.claims(request):
            return self._plain_sse
        if announced is JSON_LINES:
            return _PLAIN_JSON_LINES
        return self._plain_sse if streamed else None

    def has_surface(self, name: str) -> bool:
        return any(surface.name == name for profile in self for surface in profile.surfaces)

    def is_side_request(self, request: Request) -> bool:
        path = request.url.partition("?")[0]
        known = any(profile.side_paths and profile.side_paths.search(path) for profile in self)
        known = known or any(surface.is_side(request) for surface in self._specific())
        return known and self.surface_for(request) is None
