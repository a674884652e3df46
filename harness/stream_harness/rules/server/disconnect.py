"""What becomes of a run when the request that started it is cut."""

from collections.abc import Iterator, Sequence
from http import HTTPStatus

from msgspec.structs import replace

from stream_harness.model.verdict import Held, Observation, Violation
from stream_harness.protocols.base import CLOSING_EVENTS, Event
from stream_harness.rules.counters import is_counter, rises_by_one, shows_dense_ids
from stream_harness.rules.evidence import Evidence, Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.ending import has_ended, was_broken, was_closed
from stream_harness.rules.server.refusals import refusal_of
from stream_harness.rules.wording import accuse, describe, label, plural

DISCONNECT = "disconnect"
# How long a run that should stop may go on, while its server answers other calls.
_GRACE_SECONDS = 1.5
_GRACE_POLLS = 6
# A run that ends this soon after the cut, where its control had so many more events, was stopped.
_FEW_EVENTS = 3
_MANY_EVENTS = 12


def check_disconnects(evidence: Evidence) -> Iterator[Observation]:
    for source in evidence.sources:
        for stream in source.accepted():
            has_left = stream.end is not None and stream.end.by != "server"
            if evidence.role(stream) == "starter" and has_left and not has_ended(stream):
                yield from _Departure(evidence, source, stream).check()


class _Departure:
    def __init__(self, evidence: Evidence, source: Source, starter: Exchange) -> None:
        self.evidence, self.surface, self.starter = evidence, source.surface, starter
        others = [stream for stream in source.streams if stream.reader != starter.reader]
        # The connections of the reader that came back first.
        self.returns = [stream for stream in others if stream.reader == others[0].reader]
        self.got = [event for stream in self.returns for event in stream.sent.events]
        self.statuses = evidence.statuses.get(starter.reader, [])
        self.outcome = self.statuses[-1].status if self.statuses else "unknown"
        self.control = [event for stream in evidence.controls for event in stream.sent.events]
        self.held = Held(DISCONNECT, self.surface.profile, starter.reader)

    def check(self) -> Iterator[Observation]:
        if not self.returns:
            return
        if self.surface.stops_on_disconnect(self.starter.request):
            yield from self._should_stop()
        else:
            yield from self._should_continue()

    def _should_continue(self) -> Iterator[Observation]:
        last = self.returns[-1]
        failures = [event for event in self.got[-CLOSING_EVENTS:] if self.surface.is_failure(event)]
        if failures or self.outcome in ("failed", "cancelled"):
            text = "The run failed when its first request was cut, though it should go on."
            seen = describe(failures)[0] if failures else f"run {self.outcome}"
            yield self._accuse("run-stopped", text, seen)
        elif self._is_turned_away(last):
            # 410 says that the cursor has left a bounded buffer, which is a fair signal.
            is_gone = last.status == HTTPStatus.GONE
            if self.surface.resumes_after_end and not (self.surface.resume_is_optional or is_gone):
                yield self._refused(last)
        elif self._is_unfinished(last):
            yield self._unfinished(last)
        elif has_ended(last) and self._is_cut_short():
            text = "The answer ended where its first request was cut, as if it were complete."
            yield self._accuse("run-stopped", text, describe(self.got[-1:])[0])
        elif lost := self._skipped():
            text = f"{plural(lost, 'event')} sent while the reader was disconnected never arrived."
            yield self._accuse("lost-while-away", text, label(self.got[0]))
        elif has_ended(last) or self.outcome in ("succeeded", "paused"):
            yield self.held

    def _should_stop(self) -> Iterator[Observation]:
        last = self.returns[-1]
        running = [status.t for status in self.statuses if status.status == "running"]
        went_on = len(running) >= _GRACE_POLLS and (
            self.evidence.running_time(running[0], running[-1]) >= _GRACE_SECONDS
        )
        if self.outcome == "succeeded":
            if went_on:
                text = "The run should stop when its reader leaves, but it went on to its end."
                yield self._accuse("kept-running", text, "run succeeded")
        elif not self._is_turned_away(last) and self._is_unfinished(last):
            yield self._unfinished(last)
        else:
            yield self.held

    def _is_turned_away(self, stream: Exchange) -> bool:
        return bool(refusal_of(stream)) or stream.status == HTTPStatus.NO_CONTENT

    def _is_unfinished(self, last: Exchange) -> bool:
        if has_ended(last):
            return False
        if self.surface.always_terminal:
            return last.settled or was_closed(last) or was_broken(last)
        return last.settled and not was_closed(last)

    def _refused(self, last: Exchange) -> Violation:
        text = "After its first request was cut, the run's stream could not be resumed."
        home, away = (self.evidence.readers[each.reader].replica for each in (self.starter, last))
        if away != home:
            text += (
                f" The run began on replica {home} and the resume went to replica {away}, so "
                "check that they share their runs."
            )
        violation = self._accuse("refused", text, refusal_of(last) or "HTTP 204")
        return replace(violation, harm="needless error")

    def _unfinished(self, last: Exchange) -> Violation:
        text = "After its first request was cut, the stream never reached its last event."
        ending = "the server closed it" if was_closed(last) or was_broken(last) else "silence"
        return self._accuse("unfinished", text, f"{plural(len(self.got), 'event')}, then {ending}")

    def _is_cut_short(self) -> bool:
        if self.surface.has_snapshots or self.outcome != "unknown":
            return False
        before = len(self.starter.sent.events)
        cursor_covers = before if self.returns[0].is_resume else 0
        length = cursor_covers + len(self.got)
        # A busy server takes a while to notice the cut.
        few = max(_FEW_EVENTS, len(self.control) // 4)
        return length - before <= few and len(self.control) - length >= _MANY_EVENTS

    def _skipped(self) -> int:
        """How many numbers the resume left out, where they are known to have no gaps."""
        cursor, numbers = self.returns[0].upstream_cursor or "", _numbers(self.got)
        control = _numbers(self.control)
        is_dense = shows_dense_ids(control) and rises_by_one(numbers)
        if not (is_dense and numbers and cursor.isdecimal()) or self.surface.has_snapshots:
            return 0
        # Numbers that several runs share are dense only while one runs alone.
        starts_alike = _numbers(self.starter.sent.events[:1]) == control[:1]
        return max(0, numbers[0] - int(cursor) - 1) if starts_alike else 0

    def _accuse(self, symptom: str, message: str, seen: str) -> Violation:
        cut = {"fault": "cut", "event": max(1, len(self.starter.sent.events)), "connection": 1}
        stops = self.surface.stops_on_disconnect(self.starter.request)
        expected = "a run that stops, and says so" if stops else "the rest of the answer"
        return accuse(
            self.starter,
            DISCONNECT,
            symptom,
            message,
            expected=expected,
            seen=seen,
            faults=[cut],
        )


def _numbers(events: Sequence[Event]) -> list[int]:
    cursors = [event.cursor for event in events if event.cursor]
    return list(map(int, cursors)) if all(map(is_counter, cursors)) else []
