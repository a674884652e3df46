"""A mitmproxy addon that lets streams through and keeps them, even when they are cut.

    mitmdump -s mitm_addon.py -w incident.mitm --set hardump=incident.har

It needs only mitmproxy, so it can be copied anywhere. A HAR has no room for chunk times or endings,
so they are saved in one more response header, added after the client has had the real ones.
"""

import json
import time
import zlib
from typing import Any

from mitmproxy import ctx, http  # type: ignore[import-not-found, unused-ignore]

HEADER = "x-stream-harness-capture"


class Tap:
    """Passes one response body on, and notes when each chunk came."""

    def __init__(self, flow: http.HTTPFlow, response: http.Response) -> None:
        self.flow = flow
        self.response = response
        self.body = bytearray()
        self.chunks: list[tuple[float, int]] = []
        self.streamed = False
        # A HAR holds the decompressed body, so sizes are counted in that.
        packed = response.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        self._inflater = zlib.decompressobj(wbits=47) if packed else None

    def __call__(self, data: bytes) -> bytes | list[bytes]:
        self.streamed = True
        self.body += data
        if size := self._plain_size(data):
            self.chunks.append((since_request(self.flow), size))
        return data or []

    def _plain_size(self, data: bytes) -> int:
        if not self._inflater:
            return len(data)
        size = 0
        try:
            while piece := self._inflater.decompress(data, 1 << 20):
                size, data = size + len(piece), self._inflater.unconsumed_tail
        except zlib.error:
            self._inflater = None
        return size

    def save(self, by: str, how: str, detail: str = "") -> None:
        self.response.raw_content = bytes(self.body)
        annotate(self.flow, chunks=self.chunks, by=by, how=how, detail=detail)


def since_request(flow: http.HTTPFlow) -> float:
    return round(time.time() - float(flow.request.timestamp_start), 6)


def annotate(flow: http.HTTPFlow, **facts: Any) -> None:
    if flow.response:
        facts["ended"] = since_request(flow)
        flow.response.headers[HEADER] = json.dumps(facts, separators=(",", ":"))


class KeepStreams:
    def __init__(self) -> None:
        self._taps: dict[str, Tap] = {}
        self._sockets: dict[str, http.HTTPFlow] = {}

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if flow.response and flow.response.status_code != 101:
            flow.response.stream = self._taps[flow.id] = Tap(flow, flow.response)

    def response(self, flow: http.HTTPFlow) -> None:
        # A response with no body is not streamed, and its headers are yet to be sent.
        if (tap := self._taps.pop(flow.id, None)) and tap.streamed:
            tap.save("server", "eof")

    def error(self, flow: http.HTTPFlow) -> None:
        if tap := self._taps.pop(flow.id, None):
            detail = flow.error.msg if flow.error else ""
            by_client = "client" in detail.lower() or not flow.client_conn.connected
            tap.save("client" if by_client else "server", "fin", detail)

    def websocket_start(self, flow: http.HTTPFlow) -> None:
        self._sockets[flow.id] = flow

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        if self._sockets.pop(flow.id, None) and (socket := flow.websocket):
            by = "client" if socket.closed_by_client else "server"
            if socket.close_code == 1006:
                annotate(flow, by=by, how="fin")
            else:
                annotate(flow, by=by, how="close", code=socket.close_code)

    def done(self) -> None:
        """Saves the streams that are still open, which mitmproxy would leave out of a HAR."""
        for tap in self._taps.values():
            tap.save("unknown", "open")
        har = ctx.master.addons.get("savehar")
        for flow in [*(tap.flow for tap in self._taps.values()), *self._sockets.values()]:
            save = har.websocket_end if flow.websocket else har.response
            save(flow)
        self._taps.clear()
        self._sockets.clear()


addons = [KeepStreams()]
