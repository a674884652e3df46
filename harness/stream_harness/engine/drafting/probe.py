"""Sends one request to a target, and records its answer."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from stream_harness.engine.configuration import headers_of
from stream_harness.engine.drafting.events import ending_of
from stream_harness.engine.drafting.seen import SeenExchange
from stream_harness.model.errors import TargetError, UsageError
from stream_harness.model.jsonvalue import dump
from stream_harness.model.limits import MAX_EVENT_BYTES
from stream_harness.model.settings import Settings
from stream_harness.model.trace import Data, End, Record, Request, Response
from stream_harness.peers.reference.follower import new_session
from stream_harness.proxy.upstream import Upstream
from stream_harness.rules.wording import shorten

# A GET may be a feed with no end, so it is read no longer than this.
_FEED_SECONDS = 10
# A server may keep the connection after its last event. This much silence then ends the reading.
_QUIET_SECONDS = 2
_QUOTED_LENGTH = 300


async def ask_once(settings: Settings, input: Any) -> list[Record]:
    """POSTs `input` to the whole URL, or GETs it if there is none."""
    url = urlsplit(settings.first_target_url)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise UsageError("--target-url must be the endpoint's URL, such as http://localhost/chat")
    headers = {"accept": "text/event-stream, application/x-ndjson, */*"}
    if input is not None:
        headers["content-type"] = "application/json"
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    method, body = ("GET", "") if input is None else ("POST", dump(input))
    seen = SeenExchange(Request(1, 0, method, path, headers | headers_of(settings), body))
    seconds = min(settings.run_timeout, _FEED_SECONDS) if input is None else settings.run_timeout
    try:
        async with asyncio.timeout(seconds):
            await _exchange(settings, seen)
    except (TimeoutError, aiohttp.ClientError, ValueError) as error:
        if seen.response is None:
            cause = str(error) or f"no answer in {seconds:g} s"
            raise TargetError(f"the request failed: {cause}") from None
    assert seen.response
    _check(seen, seen.response)
    end = End(1, 0, "server", "eof") if seen.ended_cleanly else End(1, 0, "unknown", "open")
    return [seen.request, seen.response, Data(1, 0, seen.body.decode(errors="replace")), end]


async def _no_retry(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would send a GET again after one of its own errors."""
    try:
        return await send(request)
    except aiohttp.ClientError as error:
        raise TargetError(f"the request failed: {error}") from None


async def _exchange(settings: Settings, seen: SeenExchange) -> None:
    upstream = Upstream(settings.first_target_url, settings.ca_file)
    request = seen.request
    async with (
        new_session() as session,
        session.request(
            request.method,
            settings.first_target_url,
            headers=request.headers,
            data=request.body or None,
            allow_redirects=False,
            ssl=upstream.ssl or True,
            middlewares=[_no_retry],
        ) as response,
    ):
        headers = {name.lower(): value for name, value in response.headers.items()}
        seen.response = Response(1, 0, response.status, headers)
        while len(seen.body) < MAX_EVENT_BYTES and not response.content.at_eof():
            try:
                seen.body += await asyncio.wait_for(response.content.readany(), _QUIET_SECONDS)
            except TimeoutError:
                so_far = SeenExchange(request, seen.response, seen.body).events
                if so_far and ending_of(so_far):
                    return
        seen.ended_cleanly = response.content.at_eof()


def _check(seen: SeenExchange, response: Response) -> None:
    if response.status >= 300 and (location := response.headers.get("location")):
        raise TargetError(f"the target redirects to {location}: give that as --target-url")
    if seen.blocks:
        return
    media_type = response.headers.get("content-type", "no content type")
    start = shorten(" ".join(seen.body.decode(errors="replace").split()), _QUOTED_LENGTH)
    advice = "--input sends a POST with that body" if seen.request.method == "GET" else ""
    if response.status in (401, 403):
        advice = "give credentials with --header"
    answer = f"the target answered HTTP {response.status} ({media_type}) with no events: {start}"
    raise TargetError(f"{answer}\n{advice}".strip())
