"""What a script needs in order to speak a profile that is data."""

from pathlib import Path
from typing import Any

from msgspec import to_builtins

from stream_harness.model.trace import Request
from stream_harness.protocols.base import Surface
from stream_harness.protocols.scripts import ScriptSupport, ServerCode
from stream_harness.protocols.yaml.fields import alternatives
from stream_harness.protocols.yaml.naming import resuming_request
from stream_harness.protocols.yaml.schema import RequestSpec
from stream_harness.protocols.yaml.surface import YamlSurface
from stream_harness.protocols.yaml.templates import STREAM
from stream_harness.traces.secrets import names_credential


class YamlScripts(ScriptSupport):
    def server_code(self, surface: Surface, requests: list[Request], has_input: bool) -> ServerCode:
        assert isinstance(surface, YamlSurface)
        description, resume = surface.description, surface.resume
        events, session = description.events, description.session

        def call(spec: RequestSpec) -> dict[str, Any]:
            headers = {"accept": surface.format.media_type}
            for name, value in spec.headers.items():
                if not names_credential(name, "transport"):
                    headers[name.lower()] = value
            return {"method": spec.method, "path": spec.path, "headers": headers, "body": spec.body}

        body = None if description.request.method == "GET" else surface.body_for(None) or {}
        cursor = resume.cursor if resume and resume.carrier else ""
        values = {
            "opening": call(description.request) | {"body": body},
            "resuming": call(resuming_request(description)),
            "setup": [call(spec) for spec in session.setup],
            "close": session.close and call(session.close),
            "session": session,
            "has_input": has_input,
            "name": resume.stream if resume else "",
            "before_name": (resume.path or "").partition(STREAM)[0] if resume else "",
            "carrier": to_builtins(surface.carrier) or {},
            "cursor": cursor,
            "key": events.key or cursor or events.order,
            "events": events,
            "texts": [
                [
                    text.role or ("" if at else "answer"),
                    text.delta,
                    list(alternatives(text.delta_in)) or [{}],
                ]
                for at, text in enumerate(description.text)
            ],
            "usage": description.usage,
            "terminal": list(alternatives(events.terminal)),
            "failure": list(alternatives(events.failure)),
            "ignored": list(alternatives(events.ignore)),
        }
        return ServerCode(
            Path(__file__).with_name("script.py.jinja"),
            values,
            is_feed=surface.is_feed and not surface.always_terminal,
            has_one_reader=bool(resume and resume.one_reader),
        )
