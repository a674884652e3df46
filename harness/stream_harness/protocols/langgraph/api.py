"""The calls of a LangGraph server that are no streams."""

from typing import Any

from stream_harness.model.errors import TargetError
from stream_harness.model.jsonvalue import as_list, as_object, dump, parse
from stream_harness.model.trace import Request
from stream_harness.peers.json_api import JsonApi
from stream_harness.protocols.sse.surface import EVENT_STREAM

STREAM_MODES = ["values", "updates", "messages-tuple", "custom"]


def run_request(thread: str, action: str, **body: Any) -> Request:
    """The request that starts a run. `action` is "/stream", "/wait" or nothing."""
    accept = EVENT_STREAM if action == "/stream" else "application/json"
    headers = {"content-type": "application/json", "accept": accept}
    defaults = {"stream_mode": STREAM_MODES, "stream_resumable": True, "on_disconnect": "continue"}
    if not action:
        del defaults["on_disconnect"]
    owner = f"/threads/{thread}" if thread else ""
    return Request(0, 0, "POST", f"{owner}/runs{action}", headers, dump(defaults | body))


class LangGraphApi(JsonApi):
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
