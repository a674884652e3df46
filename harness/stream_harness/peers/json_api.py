"""The calls of a server that are no streams."""

import asyncio
from time import time
from typing import Any

import aiohttp
from msgspec import Struct
from multidict import CIMultiDictProxy
from yarl import URL

from stream_harness.model.errors import TargetError
from stream_harness.model.jsonvalue import UNREADABLE, dump, parse
from stream_harness.model.trace import Request
from stream_harness.peers.reference.follower import Endpoint
from stream_harness.wire.retry_after import retry_after

_BUSY_TRIES = 6
_CALL_SECONDS = 60
_LONGEST_WAIT = 60


class Refused(TargetError):
    def __init__(self, call: str, status: int, body: bytes, location: str = "") -> None:
        detail = " ".join(body[:2000].decode(errors="replace").split())
        detail = f"a redirect to {location}, which is never followed" if location else detail
        super().__init__(f"{call} was answered with HTTP {status}: {detail}".rstrip(": "))
        self.status, self.detail = status, detail


class ApiAnswer(Struct):
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes


class JsonApi:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    async def call(self, method: str, path: str, body: Any = None) -> Any:
        """The answer's JSON, or None if it has none."""
        request = Request(0, 0, method, path)
        if body is not None:
            request = Request(0, 0, method, path, {"content-type": "application/json"}, dump(body))
        value = parse((await self.send(request)).body)
        return None if value is UNREADABLE else value

    async def send(self, request: Request, reads_body: bool = True) -> ApiAnswer:
        """Raises `Refused` for any answer but a success."""
        call = f"{request.method} {request.url}"
        for attempt in range(_BUSY_TRIES):
            try:
                answer = await self._send_once(request, reads_body)
            except (aiohttp.ClientError, TimeoutError) as error:
                reason = str(error) or f"no answer in {_CALL_SECONDS} s"
                raise TargetError(f"{call} failed: {reason}") from None
            # A 429 means that the request was not acted on, so even a POST can be sent again.
            if answer.status != 429:
                break
            asked = retry_after(answer.headers, time())
            wait = 0.5 * 2**attempt if asked is None else asked
            await asyncio.sleep(min(wait, _LONGEST_WAIT))
        if answer.status >= 300:
            location = answer.headers.get("Location", "") if answer.status < 400 else ""
            raise Refused(call, answer.status, answer.body, location.partition("?")[0])
        return answer

    async def _send_once(self, request: Request, reads_body: bool) -> ApiAnswer:
        async with self.endpoint.session.request(
            request.method,
            URL(self.endpoint.url + request.url, encoded=True),
            data=request.body.encode() if request.body else None,
            headers=self.endpoint.headers | request.headers,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=_CALL_SECONDS),
        ) as response:
            body = await response.read() if reads_body or response.status >= 300 else b""
            return ApiAnswer(response.status, response.headers, body)
