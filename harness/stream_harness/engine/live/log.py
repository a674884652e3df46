"""Tells a live trace in a line for each request, fault and ending."""

from collections.abc import Callable

from stream_harness.faults.schedule import format_fault
from stream_harness.model.trace import End, Fired, Record, Request, Response, Seen
from stream_harness.traces.redaction import Redactor

_ENDINGS = {"eof": "ended", "fin": "closed (FIN)", "rst": "reset (RST)", "close": "closed"}
_LONGEST = 300


class TrafficLog:
    """`write` gets each line, redacted but not defused, and whether it tells of trouble."""

    def __init__(self, redactor: Redactor, write: Callable[[str, bool], object]) -> None:
        self._redactor, self._write = redactor, write
        self._began: dict[int, float] = {}
        self._statuses: dict[int, int] = {}

    def __call__(self, record: Record) -> None:
        if type(record) is Request:
            self._began[record.conn] = record.t
            self._redactor.learn(record)
            self._tell(record, self._asked(record), False)
        elif type(record) is Response:
            self._statuses[record.conn] = record.status
        elif type(record) is Fired:
            place = record.detail and f" ({record.detail})"
            self._tell(record, self._redactor.text(f"fault {format_fault(record.fault)}{place}"))
        elif type(record) is End:
            self._tell(record, self._ended(record), record.how == "error")
        elif type(record) is Seen:
            self._write(f"{record.t:9.3f}  the application's report", False)

    def _asked(self, request: Request) -> str:
        cursor = request.headers.get("last-event-id")
        resume = self._redactor.text(f"  Last-Event-ID: {cursor}") if cursor else ""
        return f"{request.method} {self._redactor.request_url(request.url)}{resume}"

    def _ended(self, end: End) -> str:
        seconds = end.t - self._began.pop(end.conn, end.t)
        status = self._statuses.pop(end.conn, "no response")
        if end.how == "error":
            return self._redactor.text(f"{status}, failed: {end.detail}")
        how = "still open" if end.how == "open" else f"{_ENDINGS[end.how]} by the {end.by}"
        code = f" with code {end.code}" if end.code else ""
        return f"{status}, {how}{code} after {seconds:.2f} s"

    def _tell(self, record: Request | Fired | End, text: str, trouble: bool = True) -> None:
        self._write(f"{record.t:9.3f}  #{record.conn} {text[:_LONGEST]}", trouble)
