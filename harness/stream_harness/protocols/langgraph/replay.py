"""What LangGraph's SDKs need in order to be played a captured incident."""

from typing import Any

from stream_harness.protocols.base import Event, Filter, Surface
from stream_harness.protocols.calls import ClientCall
from stream_harness.protocols.langgraph.staging import RUN_STREAM_OPTIONS, THREAD_STREAM
from stream_harness.protocols.langgraph.target_threads import DEFAULT_INPUT
from stream_harness.protocols.replays import Replay
from stream_harness.rules.client.chains import Chain

_ANY_ID = "00000000-0000-4000-8000-000000000000"
_ADDED_BY_THE_SERVER = ("metadata", "lifecycle", "end")
_STATUS_CHANNELS = {"lifecycle", "input"}


class LangGraphReplay(Replay):
    def call_for(self, chain: Chain) -> str:
        joins = chain.streams[0].request.method == "GET"
        calls = {
            "run-stream": "runs.join_stream" if joins else "runs.stream",
            "thread-stream": "threads.join_stream",
            "wait": "runs.join" if joins else "runs.wait",
        }
        return calls.get(chain.surface.name, f"{THREAD_STREAM}.subscribe")

    def arguments(self, call: ClientCall, chain: Chain) -> dict[str, Any]:
        asked = chain.streams[0].subscription
        channels = list(asked.filter.channels) or None
        known: dict[str, Any] = {"thread": _ANY_ID, "assistant": "recorded"}
        if chain.surface.cursor_kind == "id":
            known["last_event_id"] = asked.cursor
        if call.name in ("runs.join_stream", "runs.join", "runs.cancel"):
            return known | {"run": _ANY_ID, "stream_mode": channels}
        if call.name == "runs.stream":
            known |= RUN_STREAM_OPTIONS
        return known | {"input": DEFAULT_INPUT, "channels": channels}

    def is_content(self, event: Event) -> bool:
        return bool(event.scope) or event.kind not in _ADDED_BY_THE_SERVER

    def made_up_reply(self, command: dict[str, Any], is_running: bool) -> dict[str, Any]:
        if "method" in command:
            result = {"run_id": "recorded", "subscription_id": f"recorded-{command.get('id')}"}
            return {"type": "success", "id": command.get("id"), "result": result}
        status = "running" if is_running else "success"
        return {"status": status, "values": {}, "next": ["recorded"]}

    def missing_headers(self, surface: Surface) -> dict[str, str]:
        if surface.name == "run-stream":
            return {"location": "/threads/recorded/runs/recorded/stream"}
        return {}

    def subscribes(self, command: dict[str, Any]) -> bool:
        return isinstance(params := command.get("params"), dict) and "channels" in params

    def wants_content(self, wanted: Filter) -> bool:
        return not wanted.channels or not _STATUS_CHANNELS.issuperset(wanted.channels)
