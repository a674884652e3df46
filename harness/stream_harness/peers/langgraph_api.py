"""The calls of a LangGraph server that are no streams."""

import asyncio
from typing import Any

import aiohttp

from stream_harness.model.errors import TargetError
from stream_harness.model.jsonvalue import UNREADABLE, as_list, as_object, dump, parse
from stream_harness.model.trace import Request
from stream_harness.peers.reference.follower import Endpoint
from stream_harness.protocols.sse.surface import EVENT_STREAM

STREAM_MODES = ["values", "updates", "messages-tuple", "custom"]
_BUSY_TRIES = 6
_CALL_SECONDS = 30


class Refused(TargetError):
    def __init__(self, call: str, status: int, body: bytes) -> None:
        detail = " ".join(body[:2000].decode(errors="replace").split())
        super().__init__(f"{call} was answered with HTTP {status}: {detail}".rstrip(": "))
        self.status = status


def run_request(thread: str, action: str, **body: Any) -> Request:
    """The request that starts a run. `action` is "/stream", "/wait" or nothing."""
    accept = EVENT_STREAM if action == "/stream" else "application/json"
    headers = {"content-type": "application/json", "accept": accept}
    defaults = {"stream_mode": STREAM_MODES, "stream_resumable": True, "on_disconnect": "continue"}
    if not action:
        del defaults["on_disconnect"]
    owner = f"/threads/{thread}" if thread else ""
    return Request(0, 0, "POST", f"{owner}/runs{action}", headers, dump(defaults | body))


class LangGraphApi:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    async def call(self, method: str, path: str, body: Any = None) -> Any:
        """A 429 means that the request was not acted on, so even a POST can be sent again."""
        for attempt in range(_BUSY_TRIES):
            try:
                async with self.endpoint.session.request(
                    method,
                    self.endpoint.url + path,
                    json=body,
                    headers=self.endpoint.headers,
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(total=_CALL_SECONDS),
                ) as response:
                    content = await response.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                reason = str(error) or f"no answer in {_CALL_SECONDS} s"
                raise TargetError(f"{method} {path} failed: {reason}") from None
            if response.status != 429:
                break
            asked = response.headers.get("Retry-After", "")
            await asyncio.sleep(min(int(asked), 60) if asked.isdecimal() else 0.5 * 2**attempt)
        if response.status >= 300:
            raise Refused(f"{method} {path}", response.status, content)
        return None if (value := parse(content)) is UNREADABLE else value

    async def command(self, thread: str, method: str, **params: Any) -> dict[str, Any]:
        command = {"id": 1, "method": method, "params": params}
        reply = as_object(await self.call("POST", f"/threads/{thread}/commands", command))
        if reply.get("type") != "success":
            raise TargetError(f"{method} was refused: {reply.get('message') or dump(reply)}")
        return as_object(reply.get("result"))

    async def create_run(self, thread: str, **body: Any) -> str:
        request = run_request(thread, "", **body)
        return str(as_object(await self.call("POST", request.url, parse(request.body)))["run_id"])

    async def runs(self, thread: str) -> list[dict[str, Any]]:
        """The thread's runs, the latest first."""
        runs = map(as_object, as_list(await self.call("GET", f"/threads/{thread}/runs")))
        return sorted(runs, key=lambda run: str(run.get("created_at", "")), reverse=True)

    async def state(self, thread: str) -> dict[str, Any]:
        return as_object(await self.call("GET", f"/threads/{thread}/state"))
