"""Faults that act on a request, before the upstream sees it."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_harness.faults.actions import Answer
from stream_harness.faults.base import ANY, HTTP_EVENTS, Fault
from stream_harness.faults.frames import Transport
from stream_harness.model.trace import Request
from stream_harness.protocols.base import Surface

_PAGE = b"<!doctype html>\n<title>Sign in</title>\n<p>This page was injected by stream-harness.\n"
_JSON = b'{"detail":"injected by stream-harness"}'


class Status(Fault, frozen=True):
    """Answers with an error or an HTML page. The upstream never sees the request."""

    name = "status"
    effects = ("breaking", "refuses")

    code: Annotated[
        Annotated[int, Meta(ge=200, le=599)] | None,
        Meta(description="the status; 503 by default, or 200 with html"),
    ] = None
    retry_after: Annotated[
        Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^[ -~]+\Z")] | None,
        Meta(description="the Retry-After header: seconds or a date"),
    ] = None
    html: Annotated[bool, Meta(description="send an HTML page, as a captive portal does")] = False

    @property
    def phase(self) -> Literal["request"]:
        return "request"

    @property
    def transports(self) -> frozenset[Transport]:
        return ANY

    def answer(self) -> Answer:
        headers = {"content-type": "text/html; charset=utf-8" if self.html else "application/json"}
        if self.retry_after is not None:
            headers["retry-after"] = str(self.retry_after)
        if self.html:
            return Answer(self.code or 200, headers, _PAGE)
        return Answer(self.code or 503, headers, _JSON)


class Rewind(Fault, frozen=True):
    """Takes the cursor out of a request that has one, so the server replays from the start."""

    name = "rewind"
    effects = ("repeating", "takes-cursor")

    @property
    def phase(self) -> Literal["request"]:
        return "request"

    @property
    def transports(self) -> frozenset[Transport]:
        return HTTP_EVENTS

    def rewrite(self, request: Request, surface: Surface) -> Request:
        return surface.without_cursor(request)
