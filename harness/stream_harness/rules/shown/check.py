"""Holds each report of an application against the streams that it read since its last one."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from stream_harness.model.jsonvalue import as_object
from stream_harness.model.verdict import Blame, Held, Observation, Remark, Unsure, Violation
from stream_harness.rules.client.chains import Chain, chains_in, ending, is_stalled
from stream_harness.rules.client.outcome import is_broken
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.shown.deliveries import Arrival, arrivals
from stream_harness.rules.shown.diagnosis import (
    Fit,
    diagnose,
    is_doubled,
    is_optional,
    owed,
    parting,
)
from stream_harness.rules.shown.field_guess import FieldGuess, squeezed
from stream_harness.rules.wording import accuse, contrast, quote, shorten

_ADVICE = "Give `expected`, which is what the application shows of an unbroken stream."


def check_shown(evidence: Evidence) -> Iterator[Observation]:
    reports = [one for one in evidence.seen if one.view == "shown"]
    chains, since = chains_in(evidence) if reports else [], -1.0
    for report in reports:
        read = [
            Chain(chain.surface, streams)
            for chain in chains
            if (streams := [one for one in chain.streams if since < one.request.t <= report.t])
        ]
        since = report.t
        if not read:
            reason = "The application's report follows no stream of a known protocol."
            yield Unsure(reason, fatal=True)
            continue
        if len(read) > 1:
            streams = sorted((one for c in read for one in c.streams), key=lambda s: s.request.t)
            read.append(Chain(read[-1].surface, streams))
        cases = [_Case.of(chain, as_object(report.value)) for chain in reversed(read)]
        yield from min(cases, key=lambda case: case.fit).judge()


class _Case(Struct):
    chain: Chain
    shown: Any
    error: str | None
    expected: Any
    fit: Fit
    guess: FieldGuess | None

    @classmethod
    def of(cls, chain: Chain, report: dict[str, Any]) -> "_Case":
        text, events, expected = (report.get(key) for key in ("text", "events", "expected"))
        # An application that only failed showed none of what was expected, be it text or events.
        nothing: Any = "" if events is None and isinstance(expected, str) else []
        shown = text if text is not None else events or nothing
        found = diagnose(chain.streams, shown)
        return cls(chain, shown, report.get("error"), expected, *found)

    @property
    def noun(self) -> str:
        return "text" if isinstance(self.shown, str) else "events"

    @property
    def faulted(self) -> bool:
        return any(stream.fired for stream in self.chain.streams)

    @property
    def effects(self) -> set[str]:
        return {effect for stream in self.chain.streams for effect in stream.effects}

    def judge(self) -> Iterator[Observation]:
        profile = self.chain.surface.profile
        if self.expected is not None and self._coded(self.shown) == self._coded(self.expected):
            found: list[Observation] = [*self._raised()]
        elif "lossy" in self.effects:
            found = [
                Remark(
                    "Delivery was incomplete: a fault changed events in a way that no application "
                    "could notice, so what this one showed is not held against it."
                )
            ]
        else:
            found = [*self._content()] or [*self._end()]
            if self.expected is not None:
                found = self._against_expected(found)
        yield from found
        yield from (Held(rule, profile) for rule in ("delivery", "no-silent-end"))
        if self.guess and self.guess.shown and self.expected is None:
            yield Remark(f"What the application showed was compared with {self.guess.name}.")
            if len(owed(self.guess)) < len(self.guess.pieces):
                yield Held("dedup", profile)

    def _coded(self, shown: Any) -> Any:
        return " ".join(shown.split()) if isinstance(shown, str) else shown

    def _accuse(
        self, rule: str, symptom: str, message: str, blame: Blame = "client", **more: Any
    ) -> Violation:
        if "seen" not in more:
            more |= contrast(self._right(), self.shown) if self.noun == "text" else self._change()
        return accuse(self.chain.streams[-1], rule, symptom, message, blame, **more)

    def _right(self) -> Any:
        if self.expected is not None or not self.guess:
            return self.expected
        values = [one.value for one in owed(self.guess) if not is_optional(one)]
        return "".join(values) if self.noun == "text" else values

    def _change(self) -> dict[str, str]:
        """The first item at which two lists part."""
        right: list[Any] = self._right() or []
        ours, theirs = right, list(self.shown)
        if self.expected is None and self.guess:
            pieces = [one for one in owed(self.guess) if not is_optional(one)]
            ours, theirs = [one.code for one in pieces], list(self.guess.shown)
        at = parting(ours, theirs)
        return {
            label: f"item {at + 1} = {quote(items[at])}" if at < len(items) else f"{at} items"
            for label, items in (("expected", right), ("seen", self.shown))
        }

    def _content(self) -> Iterator[Observation]:
        noun, fit = self.noun, self.fit
        if fit is Fit.REPEATED:
            yield self._repeated()
        elif fit is Fit.DOUBLED:
            message = f"The application showed twice some {noun} that it was sent once."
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
        sent = any("\ufffd" in str(one.value) for one in arrivals(self.chain.streams))
        return "\ufffd" in str(self.shown) and not sent

    def _repeated(self) -> Violation:
        """It is the application's own doing if it asked for what it already had."""
        assert self.guess
        repeats = [one.arrival for one in self.guess.pieces if one.arrival.standing == "repeat"]
        firsts = {one.stream: one for one in reversed(repeats)}.values()
        uninjected = [one for one in firsts if "repeating" not in one.stream.effects]
        if any(not one.stream.is_resume or self._resumed_early(one) for one in uninjected):
            message = f"After a reconnect, the application showed the same {self.noun} again."
            return self._accuse("dedup", f"{self.noun}-doubled", message, level="error")
        if uninjected and not self.chain.surface.promises_dedup:
            message = "A resume sent again what its cursor covers, so it was shown twice."
            return self._accuse("resume-exclusive", "covered-resent", message, "server")
        message = "An event that was delivered twice was shown twice."
        return self._accuse("dedup", "shown-twice", message)

    def _resumed_early(self, repeat: Arrival) -> bool:
        cursor = repeat.stream.subscription.cursor
        cursors = [event.cursor for one in self.chain.streams for event in one.delivered.events]
        return cursor in cursors and cursors.index(cursor) < cursors.index(repeat.event.cursor)

    def _raised(self) -> Iterator[Observation]:
        chain = self.chain
        events = (event for stream in chain.streams for event in stream.delivered.events)
        failed = any(chain.surface.is_failure(one) or one.kind == "error" for one in events)
        troubled = self.effects & {"breaking", "lossy"} or is_broken(chain)
        if self.error is not None and not (failed or troubled):
            message = "The application failed on a stream that was legal and whole."
            yield self._accuse("delivery", "raised", message, seen=shorten(self.error))

    def _end(self) -> Iterator[Observation]:
        if self.error is not None:
            yield from self._raised()
            return
        last = self.chain.streams[-1]
        arrived = [one for one in arrivals(self.chain.streams) if one.standing != "repeat"]
        unsent = len(last.sent.fingerprints) > len(last.delivered.fingerprints)
        aimed_at_last = any(one.fault.get("event") == "last" for one in last.fired)
        over = not unsent and (aimed_at_last or any(one.ends_stream for one in arrived[-1:]))
        how = ending(last)
        if is_broken(self.chain) and how != "204" and not over:
            # Without a known last event, a clean end looks like the real one.
            hidden = how == "clean-end" and not self.chain.surface.always_terminal
            yield self._accuse(
                "no-silent-end",
                f"partial-after-{how}",
                "The stream broke off, and the application passed off what it had as whole.",
                level="warning" if hidden and self.expected is None else "error",
                expected="the rest of the stream, or an error",
                seen=quote(self.shown),
            )
        elif self.fit is Fit.BEGINNING and (over or how):
            message = f"The application lost the last of the {self.noun}, though it was delivered."
            yield self._accuse("delivery", f"{self.noun}-lost", message)
        elif is_stalled(last) and not how and not over:
            yield Unsure("The stream was still stalled when the application reported.", fatal=True)
        elif not self.shown and arrived:
            yield Unsure("The application had shown nothing when it reported.", fatal=True)
        elif self.fit is Fit.BEGINNING:
            yield Remark("The application reported before its stream ended, and was right so far.")

    def _against_expected(self, found: list[Observation]) -> list[Observation]:
        """What was shown is not what the user expects, though it may be what was delivered."""
        if violations := [one for one in found if isinstance(one, Violation)]:
            return [*violations]
        shown, right = self._coded(self.shown), self._coded(self.expected)
        if self.error is not None and shown == right[: len(shown)]:
            return [*self._raised()]
        if self.noun == "text":
            shown, right = squeezed(shown), squeezed(right)
        change = (
            "doubled"
            if is_doubled(right, shown)
            else "lost"
            if len(shown) < len(right)
            else "altered"
        )
        message = f"Against what was expected, some of the {self.noun} got {change}."
        return [
            self._accuse("final-state", f"{self.noun}-{change}", message, "unknown", level="error")
        ]
