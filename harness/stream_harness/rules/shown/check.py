"""Holds each report of an application against the streams that it read since its last one."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from stream_harness.model.jsonvalue import as_object
from stream_harness.model.verdict import Blame, Held, Observation, Remark, Unsure, Violation
from stream_harness.rules.client.chains import Chain, chains_in, ending, is_stalled
from stream_harness.rules.client.outcome import phrase
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.sameness import shared_length
from stream_harness.rules.shown.deliveries import Arrival, arrivals
from stream_harness.rules.shown.diagnosis import (
    Fit,
    diagnose,
    is_doubled,
    is_optional,
    owed,
)
from stream_harness.rules.shown.field_guess import squeezed
from stream_harness.rules.wording import accuse, contrast, quote, shorten

_ADVICE = "Give `expected`, which is what the application shows of an unbroken stream."


def check_shown(evidence: Evidence) -> Iterator[Observation]:
    reports = [seen for seen in evidence.seen if seen.view == "shown"]
    if not reports:
        return
    chains = chains_in(evidence)
    since = -1.0
    for report in reports:
        candidates = _read_between(chains, since, report.t)
        since = report.t
        if candidates:
            readings = (_Report(chain, as_object(report.value)) for chain in reversed(candidates))
            yield from min(readings, key=lambda reading: reading.fit).judge()
        else:
            reason = "The application's report follows no stream of a known protocol."
            yield Unsure(reason, fatal=True)


def _read_between(chains: list[Chain], start: float, end: float) -> list[Chain]:
    """What a report may be of: each subscription that was opened meanwhile, or all as one."""
    candidates = []
    for chain in chains:
        if streams := [stream for stream in chain.streams if start < stream.request.t <= end]:
            candidates.append(Chain(chain.surface, streams))
    # A side stream is the one that is meant only if there is no other.
    candidates = [chain for chain in candidates if not chain.only_listens] or candidates
    if len(candidates) > 1:
        streams = [stream for chain in candidates for stream in chain.streams]
        streams.sort(key=lambda stream: stream.request.t)
        candidates.append(Chain(candidates[-1].surface, streams))
    return candidates


def _single_spaced(shown: Any) -> Any:
    return " ".join(shown.split()) if isinstance(shown, str) else shown


class _Report:
    """What an application showed, taken to be of this chain."""

    def __init__(self, chain: Chain, report: dict[str, Any]) -> None:
        self.chain = chain
        self.error: str | None = report.get("error")
        self.expected = report.get("expected")
        self.must_recover = bool(report.get("must_recover"))
        text, events = report.get("text"), report.get("events")
        # An application that only failed showed none of what was expected, be it text or events.
        nothing: Any = "" if events is None and isinstance(self.expected, str) else []
        self.shown = text if text is not None else events or nothing
        self.noun = "text" if isinstance(self.shown, str) else "events"
        self.fit, self.guess = diagnose(chain.streams, self.shown)
        self.faulted = any(stream.fired for stream in chain.streams)
        self.effects = {effect for stream in chain.streams for effect in stream.effects}

    def judge(self) -> Iterator[Observation]:
        profile = self.chain.surface.profile
        is_as_expected = _single_spaced(self.shown) == _single_spaced(self.expected)
        if self.expected is not None and is_as_expected:
            yield from self._raised()
        elif "lossy" in self.effects:
            yield Remark(
                "Delivery was incomplete: a fault changed events in a way that no application "
                "could notice, so what this one showed is not held against it."
            )
            # A break can be noticed all the same.
            yield from self._broke_off() if self.error is None else self._raised()
            yield Held("no-silent-end", profile)
            return
        else:
            found = list(self._content()) or list(self._end())
            yield from found if self.expected is None else self._against_expected(found)
        yield from (Held(rule, profile) for rule in ("delivery", "no-silent-end"))
        if self.guess and self.guess.shown and self.expected is None:
            yield Remark(f"What the application showed was compared with {self.guess.name}.")
            if len(owed(self.guess)) < len(self.guess.pieces):
                yield Held("dedup", profile)

    def _accuse(
        self, rule: str, symptom: str, message: str, blame: Blame = "client", **more: Any
    ) -> Violation:
        if "seen" not in more:
            more |= contrast(self._right(), self.shown) if self.noun == "text" else self._change()
        return accuse(self.chain.streams[-1], rule, symptom, message, blame, **more)

    def _right(self) -> Any:
        if self.expected is not None or not self.guess:
            return self.expected
        values = [piece.value for piece in owed(self.guess) if not is_optional(piece)]
        return "".join(values) if self.noun == "text" else values

    def _change(self) -> dict[str, str]:
        """The first item at which two lists part."""
        right: list[Any] = self._right() or []
        ours, theirs = right, list(self.shown)
        if self.expected is None and self.guess:
            pieces = [piece for piece in owed(self.guess) if not is_optional(piece)]
            ours, theirs = [piece.code for piece in pieces], list(self.guess.shown)
        at = shared_length(ours, theirs)
        return {
            label: f"item {at + 1} = {quote(items[at])}" if at < len(items) else f"{at} items"
            for label, items in (("expected", right), ("seen", self.shown))
        }

    def _content(self) -> Iterator[Observation]:
        noun, fit = self.noun, self.fit
        if fit is Fit.REPEATED:
            yield self._repeated()
        elif fit is Fit.DOUBLED:
            message = f"The application duplicated some {noun} that it was sent once."
            yield self._accuse("delivery", f"{noun}-doubled", message)
        elif fit is Fit.GAPS and (self.faulted or self.chain.reconnects):
            message = f"The application lost some {noun} that had been delivered whole."
            yield self._accuse("delivery", f"{noun}-lost", message)
        elif fit is Fit.FOREIGN and self.faulted:
            message = "The application showed an event that the stream does not hold at that place."
            yield self._accuse("delivery", "events-altered", message)
        elif fit >= Fit.GAPS and self._is_garbled():
            message = "The application broke a character, as when each chunk is decoded by itself."
            yield self._accuse("delivery", f"{noun}-garbled", message, seen=quote(self.shown))
        elif fit >= Fit.GAPS:
            reason = f"The {noun} that the application showed cannot be traced to the stream."
            yield Unsure(f"{reason} {_ADVICE}", fatal=True)
        elif fit is Fit.WHOLE and noun == "text" and self.guess and self.expected is None:
            # A page may lay out line breaks as it likes.
            words = self._right().replace("\n", "").replace("\r", "").split()
            if len(self.shown.split()) < len(words):
                message = "The application lost spaces between words."
                yield self._accuse("delivery", "spaces-lost", message)

    def _is_garbled(self) -> bool:
        sent = any("\ufffd" in str(arrival.value) for arrival in arrivals(self.chain.streams))
        return "\ufffd" in str(self.shown) and not sent

    def _repeated(self) -> Violation:
        """It is the application's own doing if it asked for what it already had."""
        assert self.guess
        repeats = [p.arrival for p in self.guess.pieces if p.arrival.standing == "repeat"]
        first_on_each_stream = {repeat.stream: repeat for repeat in reversed(repeats)}.values()
        uninjected = [r for r in first_on_each_stream if "repeating" not in r.stream.effects]
        if any(not repeat.stream.is_resume or self._resumed_early(repeat) for repeat in uninjected):
            message = f"After a reconnect, the application showed the same {self.noun} again."
            return self._accuse("dedup", f"{self.noun}-doubled", message, level="error")
        if uninjected and not self.chain.surface.promises_dedup:
            message = "The server repeated events at a resume, so they were shown twice."
            return self._accuse("resume-exclusive", "covered-resent", message, "server")
        message = "An event that was delivered twice was shown twice."
        return self._accuse("dedup", "shown-twice", message)

    def _resumed_early(self, repeat: Arrival) -> bool:
        cursor = repeat.stream.subscription.cursor
        cursors = [event.cursor for s in self.chain.streams for event in s.delivered.events]
        return cursor in cursors and cursors.index(cursor) < cursors.index(repeat.event.cursor)

    def _run_failed(self) -> bool:
        events = (event for stream in self.chain.streams for event in stream.delivered.events)
        return any(self.chain.surface.is_failure(e) or e.kind == "error" for e in events)

    def _raised(self) -> Iterator[Observation]:
        """An error is right once the run has failed, or the rest of the stream cannot be had."""
        if self.error is None or self._run_failed():
            return
        chain, seen = self.chain, shorten(self.error)
        last = chain.streams[-1]
        if chain.is_broken or "stalls" in last.effects or chain.may_have_a_gap:
            how = "timeout" if is_stalled(last) else "gap"
            if chain.is_broken:
                how = ending(last)
            if self.must_recover:
                message = "The application had to recover, but gave up with an error."
                yield self._accuse("reconnect", f"gave-up:{how}", message, level="error", seen=seen)
            elif chain.is_broken and chain.owes_a_retry and not self._is_over():
                message = f"The application gave up after {phrase(how)}, where it could resume."
                yield self._accuse(
                    "reconnect", f"gave-up:{how}", message, level="warning", seen=seen
                )
        elif "lossy" not in self.effects:
            message = "The application failed on a stream that was legal and whole."
            if chain.reconnects:
                message = (
                    "The application failed, though it had reconnected and got the whole stream."
                )
            yield self._accuse("delivery", "raised", message, seen=seen)

    @cached_property
    def _arrived(self) -> list[Arrival]:
        return [arrival for arrival in arrivals(self.chain.streams) if arrival.standing != "repeat"]

    def _is_over(self) -> bool:
        """Whether the stream's last event is known to have been delivered."""
        last = self.chain.streams[-1]
        if len(last.sent.fingerprints) > len(last.delivered.fingerprints):
            return False
        aimed_at_last = any(fired.fault.get("event") == "last" for fired in last.fired)
        return aimed_at_last or any(arrival.ends_stream for arrival in self._arrived[-1:])

    def _broke_off(self) -> Iterator[Violation]:
        """For an application that reported no error."""
        how = ending(self.chain.streams[-1])
        if not self.chain.is_broken or how == "204" or self._is_over():
            return
        # Without a known last event, a clean end looks like the real one.
        looks_whole = how == "clean-end" and not self.chain.surface.always_terminal
        may_pass = looks_whole and self.expected is None and not self.must_recover
        yield self._accuse(
            "no-silent-end",
            f"partial-after-{how}",
            "The stream broke off, and the application showed the truncated answer as complete.",
            level="warning" if may_pass else "error",
            expected="the rest of the stream, or an error",
            seen=quote(self.shown),
        )

    def _end(self) -> Iterator[Observation]:
        last = self.chain.streams[-1]
        is_under_way = not ending(last) and not self._is_over()
        if self.error is not None:
            yield from self._raised()
        elif broke_off := list(self._broke_off()):
            yield from broke_off
        elif "fails-run" in self.effects:
            message = "The stream said that the run failed, but the application showed no error."
            yield self._accuse(
                "no-silent-end", "failure-swallowed", message, seen=quote(self.shown)
            )
        elif self.fit is Fit.BEGINNING and not is_under_way:
            message = f"The application lost the last of the {self.noun}, though it was delivered."
            yield self._accuse("delivery", f"{self.noun}-lost", message)
        elif is_under_way and is_stalled(last):
            yield Unsure("The stream was still stalled when the application reported.", fatal=True)
        elif not self.shown and self._arrived:
            yield Unsure("The application had shown nothing when it reported.", fatal=True)
        elif self.fit is Fit.BEGINNING and self.chain.surface.always_terminal:
            reason = "The application reported part of an answer before the stream's last event."
            yield Unsure(f"{reason} {_ADVICE}", fatal=True)
        elif self.fit is Fit.BEGINNING:
            # A feed has no end to wait for.
            yield Remark("The application reported before its stream ended, and was right so far.")

    def _against_expected(self, found: list[Observation]) -> list[Observation]:
        """What was shown is not what the user expects, though it may be what was delivered."""
        violations: list[Observation] = [v for v in found if isinstance(v, Violation)]
        if violations:
            return violations
        shown, right = _single_spaced(self.shown), _single_spaced(self.expected)
        if self.error is not None and shown == right[: len(shown)]:
            return list(self._raised())
        if self.noun == "text":
            shown, right = squeezed(shown), squeezed(right)
        if is_doubled(right, shown):
            change = "doubled"
        else:
            change = "lost" if len(shown) < len(right) else "altered"
        message = f"Against what was expected, some of the {self.noun} got {change}."
        return [
            self._accuse("final-state", f"{self.noun}-{change}", message, "unknown", level="error")
        ]
