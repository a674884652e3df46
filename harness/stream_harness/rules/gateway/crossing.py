"""One request through a gateway: what the provider gave it, and what its reader got.

The reader `gateway/N` asked the gateway. `provider/N` is each request that the gateway then made.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

from stream_harness.model.answer import AnswerPart, ModelAnswer
from stream_harness.model.jsonvalue import parse_object
from stream_harness.model.verdict import Held, Violation
from stream_harness.protocols.base import Event, Surface
from stream_harness.rules.client.chains import stall_seconds
from stream_harness.rules.client.naming import framing_of
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange

READER, PROVIDER = "gateway", "provider"
SIDE_BY_SIDE = "side-by-side"
# A gateway may give up on a provider that is silent for this long.
SHORTEST_TIMEOUT = 0.9

# How an attempt at the provider ended. "dropped" is the gateway's own doing, with no fault of ours.
Fate = Literal["whole", "cut", "early-end", "error-event", "refusal", "stall", "dropped"]
# How a stream ended for the one who read it.
Told = Literal["success", "failure", "quiet-end", "nothing"]


def tag_of(number: int) -> str:
    """What marks the text of one stream among several that run side by side."""
    return f"zq{number}z"


def is_gateway_trace(evidence: Evidence) -> bool:
    return evidence.call is not None and f"{READER}/1" in evidence.readers


def looks_like_an_error(event: Event) -> bool:
    """By the conventions that most protocols share, for where no profile says."""
    fields = parse_object(event.data)
    return "error" in (event.kind, fields.get("type")) or bool(fields.get("error"))


def told_by(stream: Exchange, surface: Surface) -> Told:
    """Clients stop at the first event that ends a run, whatever the connection does next."""
    if stream.response and not stream.accepted:
        return "failure"
    events = stream.delivered.events
    for event in events:
        if surface.is_failure(event):
            return "failure"
        if surface.is_terminal(event):
            return "success"
    end = stream.end
    if end is None or end.by != "server":
        return "nothing"
    if end.how != "eof":
        return "failure"
    if surface.always_terminal:
        return "success" if surface.is_whole(events) else "quiet-end"
    return "failure" if events and looks_like_an_error(events[-1]) else "quiet-end"


def hides_its_cut(attempt: Exchange) -> bool:
    """Whether we dropped the socket of an HTTP/1.0 request, where that is how any body ends."""
    cuts = (fired.fault for fired in attempt.fired if "cuts" in fired.effects)
    was_dropped = any(cut.get("how") != "eof" for cut in cuts)
    return was_dropped and attempt.end is not None and attempt.end.how == "eof"


def fate_of(attempt: Exchange, surface: Surface) -> Fate:
    if "refuses" in attempt.effects or (attempt.response and not attempt.accepted):
        return "refusal"
    events, end = attempt.delivered.events, attempt.end
    if any(map(surface.is_failure, events)):
        return "error-event"
    if any(map(surface.is_terminal, events)):
        return "whole"
    if end and end.by != "client" and end.how != "open":
        if end.how != "eof" or hides_its_cut(attempt):
            return "cut"
        return "early-end" if surface.always_terminal else "whole"
    # A gateway that has all of the answer need not wait for the closing event.
    if surface.is_whole(events):
        return "whole"
    # A brief stall only parts two reads.
    stalls = [stall_seconds(fired) for fired in attempt.fired if "stalls" in fired.effects]
    return "stall" if max([*stalls, attempt.longest_silence]) >= SHORTEST_TIMEOUT else "dropped"


class Crossing:
    def __init__(self, evidence: Evidence, number: int, front: Surface, back: Surface) -> None:
        assert evidence.call
        self.evidence, self.number, self.front, self.back = evidence, number, front, back
        self.arguments = evidence.call.arguments
        [self.public] = [e for e in evidence.exchanges if e.reader == f"{READER}/{number}"]
        self.attempts = [e for e in evidence.exchanges if e.reader == f"{PROVIDER}/{number}"]
        self.received: Sequence[Event] = list(self.public.delivered.events)
        self.told = told_by(self.public, front)

    @cached_property
    def last(self) -> Exchange:
        """The attempt that decided the outcome. Of several at once, that may be an earlier one."""
        whole = [attempt for attempt in self.attempts if fate_of(attempt, self.back) == "whole"]
        return whole[-1] if whole and self.told == "success" else self.attempts[-1]

    @cached_property
    def fate(self) -> Fate:
        fate = fate_of(self.last, self.back)
        # A cut that follows the last event can still cost a gateway what it had not yet read.
        is_unfinished = self.told == "quiet-end" and self.front.always_terminal
        return "cut" if fate == "whole" and is_unfinished and "cuts" in self.last.effects else fate

    @property
    def translates(self) -> bool:
        return self.front.profile != self.back.profile

    @property
    def reader_left(self) -> bool:
        return self.public.end is not None and self.public.end.by == "client"

    @cached_property
    def parts(self) -> frozenset[AnswerPart]:
        """What both protocols can say of an answer. With no text, events are compared instead."""
        return self.front.answer_parts & self.back.answer_parts

    @cached_property
    def answer(self) -> ModelAnswer:
        return self.front.model_answer(self.received)

    def given(self, also_unfinished: bool = False) -> list[Event]:
        """The provider's last stream, from its start if the gateway resumed it.

        A lenient parser takes an event that was cut short of its blank line, which does no harm.
        """
        last = self.last
        events = list((last.sent if also_unfinished else last.delivered).events)
        if last.surface and last.is_resume:
            earlier = [event for lost in self.attempts[:-1] for event in lost.delivered.events]
            events = list({event.key: event for event in earlier + events}.values())
        return events

    @cached_property
    def conditions(self) -> list[str]:
        """What set this stream apart from the plainest one."""
        conditions = {*framing_of(self.attempts), *self.arguments.get("conditions", ())}
        if self.arguments.get("readers", 1) > 1:
            conditions.add(SIDE_BY_SIDE)
        return sorted(conditions)

    def under_conditions(self, symptom: str) -> str:
        return f"{symptom}@{'+'.join(self.conditions)}" if self.conditions else symptom

    def held(self, rule: str) -> Held:
        return Held(rule, self.front.profile)

    def accuse(self, rule: str, symptom: str, message: str, **more: Any) -> Violation:
        return Violation(
            rule=rule,
            symptom=symptom,
            message=message,
            blame="gateway",
            profile=self.front.profile,
            surface=f"gateway-to-{self.back.profile}" if self.translates else "gateway",
            conn=self.public.request.conn,
            reader=self.public.reader,
            **more,
        )


def crossings_in(evidence: Evidence) -> list[Crossing]:
    call = evidence.call
    assert call
    back = evidence.profiles[call.profile].surfaces[0]
    front = evidence.profiles[call.arguments.get("reads", call.profile)].surfaces[0]
    asked = {exchange.reader for exchange in evidence.exchanges}
    numbers = range(1, call.arguments.get("readers", 1) + 1)
    return [Crossing(evidence, n, front, back) for n in numbers if f"{READER}/{n}" in asked]


def failure_words(stream: Exchange) -> str:
    """How a failure reached the reader."""
    if stream.response and stream.response.injected and stream.end:
        return stream.end.detail
    if stream.response and not stream.accepted:
        return f"{stream.response.status} {stream.body.decode(errors='replace')}".strip()
    if stream.end and stream.end.by == "server" and stream.end.how != "eof":
        return "a broken connection"
    errors = filter(looks_like_an_error, stream.delivered.events)
    return next((event.data.decode(errors="replace") for event in errors), "no answer")
