"""Tells the requests that the rules use from those that only happened to be captured."""

from collections import deque
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from stream_harness.model.trace import Call, Data, End, Fired, Record, Request, Response
from stream_harness.protocols.base import Profile, Surface
from stream_harness.protocols.registry import Profiles
from stream_harness.traces.filler import fill
from stream_harness.wire.formats import format_of

_PAGE_HEADERS = {"sec-fetch-dest": "document"}
_REMEMBERED_PATHS = 1024


def asks_for_page(request: Request) -> bool:
    if destination := request.headers.get("sec-fetch-dest"):
        return destination == "document"
    return request.headers.get("accept", "").startswith("text/html,application/xhtml")


def _may_be_stream(request: Request, response: Response | None, profiles: Profiles) -> bool:
    """Our own readers' requests, and those that were not captured, always may."""
    if request.reader or not request.method:
        return True
    is_streamed = response and format_of(response.headers.get("content-type", ""))
    return bool(is_streamed or profiles.surface_for(request, response))


def _belongs_to(profile: Profile, request: Request) -> bool:
    if profile.side_paths and profile.side_paths.search(request.url.partition("?")[0]):
        return True
    return any(
        surface.claims(request) or surface.is_side(request) or surface.starts_run(request)
        for surface in profile.surfaces
    )


def without_path(record: Request | Response) -> Request | Response:
    """A path can name a person, or hold a token. It keeps its length, to be mended in place."""
    if isinstance(record, Request):
        return replace(record, url=_filled_path(record.url))
    locations = {
        name: _filled_path(url) for name, url in record.headers.items() if name.endswith("location")
    }
    return replace(record, headers=record.headers | locations)


def _filled_path(url: str) -> str:
    path, mark, query = url.partition("?")
    return fill(path.encode(errors="replace")).decode() + mark + query


class Bystanders:
    """Drops the response bodies that no profile reads, as a trace goes by.

    Such a request is unrelated if it succeeded. One that failed may be a try at a stream.
    """

    def __init__(self, profiles: Profiles) -> None:
        self._profiles = profiles
        self._unanswered: dict[int, Request] = {}
        self._unread: set[int] = set()
        self._unrelated: set[int] = set()
        self._read_paths: deque[int] = deque(maxlen=_REMEMBERED_PATHS)
        self._has_call = False

    def take_unrelated(self) -> set[int]:
        """The connections that were found to be unrelated since the last call."""
        unrelated, self._unrelated = self._unrelated, set()
        return unrelated

    def without_bodies(self, batch: list[Record], others: list[Record]) -> list[Record]:
        """`others` are the batch's records other than Data."""
        for record in others:
            if type(record) is Call:
                self._has_call = True
            elif type(record) is Request and not self._has_call:
                self._unanswered[record.conn] = record
            elif type(record) is Response and (request := self._unanswered.pop(record.conn, None)):
                self._sort(request, record)
        if unread := self._unread:
            batch = [r for r in batch if type(r) is not Data or r.conn not in unread]
        for record in others:
            if type(record) is End:
                self._unanswered.pop(record.conn, None)
                self._unread.discard(record.conn)
        return batch

    def _sort(self, request: Request, response: Response) -> None:
        path = hash(request.url.partition("?")[0])
        if self._is_read(request, response):
            self._read_paths.append(path)
            return
        self._unread.add(request.conn)
        if 200 <= response.status < 400 and path not in self._read_paths:
            self._unrelated.add(request.conn)

    def _is_read(self, request: Request, response: Response) -> bool:
        if response.injected:
            # Its body is our own.
            return True
        return _may_be_stream(request, response, self._profiles) or any(
            _belongs_to(profile, request) for profile in self._profiles
        )


class Selection:
    """Is shown a whole incident, and then `keeps` only the requests that the rules use."""

    def __init__(self, records: Iterable[Record], profiles: Profiles) -> None:
        self._profiles = profiles
        self._requests: dict[int, Request] = {}
        responses: dict[int, Response] = {}
        faulted, has_call = set(), False
        for record in records:
            if type(record) is Request:
                self._requests[record.conn] = record
            elif type(record) is Response:
                responses[record.conn] = record
            elif type(record) is Fired:
                faulted.add(record.conn)
            elif type(record) is Call:
                has_call = True
        streams = {
            conn: profiles.surface_for(request, responses.get(conn))
            for conn, request in self._requests.items()
            if _may_be_stream(request, responses.get(conn), profiles)
        }
        # All that a client under test asks for is evidence.
        self._used = set(self._requests) if has_call else faulted | self._around(streams)
        self.left_out = len(self._requests) - len(self._used)

    def _around(self, streams: dict[int, Surface | None]) -> set[int]:
        """The streams, other tries at their URLs, and their protocols' calls to the same hosts."""
        readable = {
            conn: profile
            for conn, surface in streams.items()
            if surface and (profile := self._profiles.get(surface.profile))
        }
        spoken: dict[str | None, dict[str, Profile]] = {}
        for conn, profile in readable.items():
            spoken.setdefault(self._host(conn), {})[profile.name] = profile
        routes = {(self._requests[conn].method, self._requests[conn].url) for conn in readable}
        # A capture may lack the host, as curl's does.
        anywhere = spoken.get(None, {})
        everything = {name: own for some in spoken.values() for name, own in some.items()}
        used = set()
        for conn, request in self._requests.items():
            host = self._host(conn)
            profiles = anywhere | spoken.get(host, {}) if host else everything
            if conn in streams:
                # Such as another site's WebSocket, which no rule can read.
                is_used = bool(profiles) or not readable or streams[conn] is None
            else:
                is_used = bool(profiles) and (request.method, request.url) in routes
                is_used = is_used or any(_belongs_to(own, request) for own in profiles.values())
            if is_used:
                used.add(conn)
        return used

    def _host(self, conn: int) -> str | None:
        return self._requests[conn].headers.get("host")

    def keeps(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            conn = getattr(record, "conn", None)
            if conn in self._used or conn not in self._requests:
                yield record
            elif type(record) is Request and asks_for_page(record):
                # The rules need only the moment: a new page knows nothing of the last one's cursor.
                yield Request(record.conn, record.t, "GET", "/hidden-page", _PAGE_HEADERS)
                yield Response(record.conn, record.t, 200)
