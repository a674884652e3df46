"""The gateway under test, as a client that offers one call and shows when it is running."""

from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, Self
from urllib.parse import urlsplit, urlunsplit

import aiohttp

from stream_harness.engine import clock
from stream_harness.engine.configuration import headers_of, profiles_of
from stream_harness.engine.jobs import json_option
from stream_harness.model.errors import UsageError
from stream_harness.model.settings import Settings
from stream_harness.model.trace import Recorder, Request
from stream_harness.peers.drivers.protocol import PROTOCOL, CallOffer, Driver, Hello, Report
from stream_harness.peers.reference.follower import new_session
from stream_harness.protocols.base import Profile
from stream_harness.protocols.clients import client_side
from stream_harness.protocols.registry import Profiles
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream

# What a scenario for gateways alone `needs`.
GATEWAY = "gateway"
_PING_INTERVAL = 0.25
_LONGEST_PING = 5


class GatewayDriver(Driver):
    """`front` is the profile that its readers speak, and `back` the one that its provider does."""

    def __init__(self, settings: Settings, profiles: Profiles) -> None:
        asked = profiles_of(settings)[1]
        self.front, self.back = profiles[asked[0]], profiles[asked[-1]]
        input = json_option("--input", settings.input)
        self.request = _request_for(self.front, input)
        _request_for(self.back, None)
        _check_comparable(self.front, self.back)
        self.headers = headers_of(settings)
        url = settings.gateway_url or ""
        self.upstream = Upstream(_base_of(url, self.request), settings.ca_file)
        side = client_side(self.back)
        assert side
        variant = GATEWAY if self.front is self.back else f"{GATEWAY}-from-{self.front.name}"
        offer = CallOffer(side.calls()[0].name, (self.back.name,), variant, (GATEWAY,))
        self.hello = Hello(PROTOCOL, GATEWAY, "", (offer,))
        self._last_ping = 0.0

    async def __aenter__(self) -> Self:
        self.session = new_session()
        self._pings = Proxy(self.upstream, Recorder(lambda record: None))
        await self._pings.start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._pings.close()
        await self.session.close()

    def start(self, arguments: dict[str, Any], report: Report) -> Callable[[], None]:
        raise NotImplementedError("a gateway is called by GatewayRunner, which records both sides")

    async def ping(self) -> None:
        """Any answer shows that the gateway is running. No server starts a run on OPTIONS."""
        if monotonic() - self._last_ping < _PING_INTERVAL:
            return
        with suppress(aiohttp.ClientError, TimeoutError):
            async with (
                clock.timeout(_LONGEST_PING),
                self.session.options(
                    self._pings.url, headers={"max-forwards": "0"}, allow_redirects=False
                ),
            ):
                pass
        self._last_ping = monotonic()


def _request_for(profile: Profile, input: Any) -> Request:
    side = client_side(profile)
    if not (side and profile.routes and (request := side.gateway_request(input))):
        raise UsageError(
            f"a gateway cannot be tested in {profile.name}, where one request does not ask for a "
            "whole stream. For a proxy that only relays, use --profile sse"
        )
    return request


def _check_comparable(front: Profile, back: Profile) -> None:
    for profile in (front, back) if front is not back else ():
        if "text" not in profile.surfaces[0].answer_parts:
            raise UsageError(
                f"{front.name} cannot be compared with {back.name}: "
                f"{profile.name} does not say where its `text` is"
            )


def _base_of(url: str, request: Request) -> str:
    """The URL without the part of the profile's path that it already ends with, such as /v1."""
    parts = urlsplit(url)
    steps = request.url.partition("?")[0].rstrip("/").split("/")
    for count in range(len(steps), 1, -1):
        if (path := parts.path.rstrip("/")).endswith(shared := "/".join(steps[:count])):
            return urlunsplit(parts._replace(path=path.removesuffix(shared)))
    return url
