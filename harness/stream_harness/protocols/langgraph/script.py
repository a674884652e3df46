"""What a script needs in order to run a graph and resume its stream."""

from pathlib import Path

from stream_harness.model.jsonvalue import as_object, dump, parse_object
from stream_harness.model.trace import Request
from stream_harness.protocols.base import Subscription, Surface
from stream_harness.protocols.langgraph.events import CHANNELS, EVENTS
from stream_harness.protocols.langgraph.grammar import ENDINGS
from stream_harness.protocols.langgraph.runs import RUNS
from stream_harness.protocols.langgraph.target_threads import DEFAULT_INPUT
from stream_harness.protocols.scripts import ScriptSupport, ServerCode


class LangGraphScripts(ScriptSupport):
    def server_code(
        self, surface: Surface, requests: list[Request], has_input: bool
    ) -> ServerCode | None:
        """Covers a thread's first run, over SSE."""
        starter = EVENTS.surfaces[0] if surface.has_channels else RUNS.surfaces[0]
        starts = [request for request in requests if starter.starts_run(request)]
        bodies = [parse_object(request.body) for request in starts]
        is_answered = any("input.respond" in (request.body or "") for request in requests)
        is_later_run = len({request.url for request in starts}) < len(starts) or is_answered
        if surface.transport != "sse" or not starts or is_later_run:
            return None
        body = as_object(bodies[0]["params"]) if surface.has_channels else bodies[0]
        has_input = has_input and body.get("input") != DEFAULT_INPUT
        values = {
            "api": surface.name,
            "body": {key: value for key, value in body.items() if key != "input" or not has_input},
            "has_input": has_input,
            "channels": list(CHANNELS),
            "endings": sorted(ENDINGS),
        }
        return ServerCode(Path(__file__).with_name("script.py.jinja"), values)

    def replies(self, surface: Surface, subscription: Subscription) -> dict[str, str]:
        """A client may ask whether the run is over, to tell its end from a cut."""
        _, is_of_a_run, run = subscription.source.rpartition("/runs/")
        if not is_of_a_run or "#" in run:
            return {}
        return {f"GET {subscription.source}": dump({"run_id": run, "status": "success"})}
