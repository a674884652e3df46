"""What a script needs in order to read a plain feed."""

from pathlib import Path

from stream_harness.model.trace import Request
from stream_harness.protocols.base import Surface
from stream_harness.protocols.scripts import ScriptSupport, ServerCode
from stream_harness.protocols.sse.surface import PINGS


class SseScripts(ScriptSupport):
    def server_code(self, surface: Surface, requests: list[Request], has_input: bool) -> ServerCode:
        template = Path(__file__).with_name("script.py.jinja")
        return ServerCode(template, {"pings": sorted(PINGS)}, is_feed=True)
