"""Scrubs the JSON that a client sent. Unlike a stream, it need not keep its length."""

from typing import Any
from urllib.parse import parse_qsl, unquote

from msgspec.structs import replace

from stream_harness.captures.scrub_names import NameStandIns
from stream_harness.model.jsonvalue import dump, parse
from stream_harness.model.needs import Needs
from stream_harness.model.trace import Call, Message, Record, Request, Response
from stream_harness.traces.paths import with_path_hidden
from stream_harness.traces.placeholders import SENT_ARGUMENTS, is_kind


class RequestScrubber:
    def __init__(self, needs: Needs, stand_ins: NameStandIns) -> None:
        self._needs, self._stand_ins = needs, stand_ins
        for path in needs.body:
            for key in path.split("."):
                stand_ins.keep(key)

    def study(self, record: Record) -> None:
        """Notes the names that requests go on showing, which streams must then show too."""
        if isinstance(record, Request | Response):
            for name in ("location", "content-location", *self._needs.headers):
                self._keep(self._shown_path(record.headers.get(name, "")))
        if isinstance(record, Request):
            query = record.url.partition("?")[2]
            self._keep(unquote(self._shown_path(record.url)))
            self._keep([value for name, value in parse_qsl(query) if name in self._needs.query])
            self._keep_needed(parse(record.body))
        elif isinstance(record, Message) and record.side == "client":
            self._keep_needed(parse(record.text))
        elif isinstance(record, Call):
            # Such as the views that the client was asked for, which name channels.
            asked = record.arguments.keys() - {"headers", *SENT_ARGUMENTS}
            self._keep([record.arguments[name] for name in asked])

    def scrubbed(self, record: Record) -> Record:
        if type(record) is Request and record.body:
            return replace(record, body=self._body(record.body))
        if type(record) is Message and record.side == "client":
            return replace(record, text=self._body(record.text))
        if type(record) is Call:
            sent = {
                name: self._value(value, "")
                for name, value in record.arguments.items()
                if name in SENT_ARGUMENTS
            }
            return replace(record, arguments=record.arguments | sent)
        return record

    def _shown_path(self, url: str) -> str:
        return with_path_hidden(url.partition("?")[0], lambda _: "", self._needs.paths)

    def _keep(self, value: Any) -> None:
        if isinstance(value, list):
            for item in value:
                self._keep(item)
        elif isinstance(value, str):
            self._stand_ins.keep(value)

    def _keep_needed(self, value: Any, path: str = "") -> None:
        if path in self._needs.body:
            self._keep(value)
        elif isinstance(value, dict):
            for key, item in value.items():
                self._keep_needed(item, f"{path}.{key}".removeprefix("."))

    def _body(self, body: str) -> str:
        if isinstance(value := parse(body), dict | list):
            try:
                return dump(self._value(value, ""))
            except RecursionError:
                pass
        return self._stand_ins.name(body)

    def _value(self, value: Any, path: str) -> Any:
        if path in self._needs.body or isinstance(value, bool) or is_kind(path, value):
            return value
        if isinstance(value, dict):
            return {
                self._stand_ins.name(key): self._value(item, f"{path}.{key}".removeprefix("."))
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._value(item, path) for item in value]
        if isinstance(value, int | float):
            return parse(self._stand_ins.number(str(value)) or "0")
        return self._stand_ins.name(value) if isinstance(value, str) else value
