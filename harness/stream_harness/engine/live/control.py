"""The control API, through which tests in any language steer a session."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from hmac import compare_digest
from itertools import chain
from secrets import token_hex
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from stream_harness.engine.conclusion import Conclusion
from stream_harness.engine.live.command import CONTROL_VARIABLE
from stream_harness.engine.live.session import ProxySession, Shown, Stretch
from stream_harness.engine.live.spool import HEADER
from stream_harness.faults.schedule import format_fault
from stream_harness.model.errors import HarnessError, UsageError
from stream_harness.peers.embedded.server import listening
from stream_harness.proxy.listening import is_loopback

T = TypeVar("T")
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

TOKEN_VARIABLE = "STREAM_HARNESS_CONTROL_TOKEN"
_TOKEN_BYTES = 16


class _Faults(msgspec.Struct, forbid_unknown_fields=True):
    faults: list[str | dict[str, Any]]


class _Cut(msgspec.Struct, forbid_unknown_fields=True):
    how: str = "fin"


class _Reset(msgspec.Struct, forbid_unknown_fields=True):
    name: str = ""


def _json(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")


async def _body(request: web.Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.read() or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"the request's body: {error}") from None


class _Control:
    def __init__(
        self, session: ProxySession, conclude: Callable[[Stretch], Conclusion], token: str
    ) -> None:
        self._session, self._conclude, self._token = session, conclude, token

    def routes(self) -> list[web.RouteDef]:
        table: list[tuple[str, str, Handler]] = [
            ("GET", "/faults", self._faults),
            ("POST", "/faults", self._arm),
            ("DELETE", "/faults", self._clear),
            ("POST", "/cut", self._cut),
            ("POST", "/shown", self._shown),
            ("POST", "/reset", self._reset),
            ("GET", "/verdict", self._verdict),
            ("GET", "/trace", self._trace),
        ]
        return [
            web.route(method, prefix + path, self._guarded(handler))
            for method, path, handler in table
            for prefix in ("", "/{token}")
        ]

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            try:
                refusal = self._refusal(request)
                return await handler(request) if refusal is None else refusal
            except HarnessError as error:
                return _json({"error": str(error)}, 400)

        return guarded

    def _refusal(self, request: web.Request) -> web.Response | None:
        headers = request.headers
        # A browser adds one of these to whatever a page asks for, and the page cannot remove it.
        if "Origin" in headers or headers.get("Sec-Fetch-Site", "none") != "none":
            return _json({"error": "a web page may not use the control API"}, 403)
        in_header = headers.get("Authorization", "").removeprefix("Bearer ")
        if not (self._is_token(in_header) or self._is_token(request.match_info.get("token", ""))):
            advice = f"add the path to the end of the URL in {CONTROL_VARIABLE}, or send the token"
            return _json({"error": f"{advice} as 'Authorization: Bearer ...'"}, 401)
        return None

    def _is_token(self, given: str) -> bool:
        return compare_digest(given.encode(errors="replace"), self._token.encode(errors="replace"))

    async def _faults(self, request: web.Request) -> web.Response:
        armed = self._session.proxy.armed
        faults = [{"fault": format_fault(fault.spec), "fired": fault.fired} for fault in armed]
        return _json({"faults": faults})

    async def _arm(self, request: web.Request) -> web.Response:
        self._session.arm((await _body(request, _Faults)).faults)
        return await self._faults(request)

    async def _clear(self, request: web.Request) -> web.Response:
        self._session.proxy.clear()
        return await self._faults(request)

    async def _cut(self, request: web.Request) -> web.Response:
        return _json({"cut": self._session.cut((await _body(request, _Cut)).how)})

    async def _shown(self, request: web.Request) -> web.Response:
        self._session.report(await _body(request, Shown))
        return await self._verdict(request)

    async def _reset(self, request: web.Request) -> web.Response:
        self._session.reset((await _body(request, _Reset)).name)
        return await self._faults(request)

    async def _verdict(self, request: web.Request) -> web.Response:
        # On a thread, so that streams go on flowing while a long trace is judged.
        return _json((await asyncio.to_thread(self._conclude, self._session.current())).result)

    async def _trace(self, request: web.Request) -> web.StreamResponse:
        records = self._session.records(self._session.current())
        response = web.StreamResponse(headers={"Content-Type": "application/jsonl"})
        await response.prepare(request)
        for record in chain([HEADER], records):
            await response.write(msgspec.json.encode(record) + b"\n")
            await asyncio.sleep(0)
        return response


@asynccontextmanager
async def control_api(
    session: ProxySession,
    conclude: Callable[[Stretch], Conclusion],
    host: str,
    port: int,
) -> AsyncIterator[dict[str, str]]:
    """Yields the variables that a client needs. The session's store must be one that redacts.

    Even on loopback there is a token, since any local user can connect. One that we make up is
    put in the URL. The user's own is not, since that URL is printed.
    """
    own_token = os.environ.get(TOKEN_VARIABLE, "")
    if not own_token and not is_loopback(host):
        raise UsageError(f"off loopback, the control API needs a token in {TOKEN_VARIABLE}")
    token = own_token or token_hex(_TOKEN_BYTES)
    async with listening(_Control(session, conclude, token).routes(), host, port) as url:
        yield {CONTROL_VARIABLE: url if own_token else f"{url}/{token}", TOKEN_VARIABLE: token}
