"""Whether a failure at the provider reached the gateway's reader as a failure."""

from collections.abc import Iterator

from stream_harness.model.verdict import Level, Observation, Unsure
from stream_harness.rules.client.waits import BLURRED
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.gateway.crossing import Crossing, Fate, hides_its_cut, looks_like_an_error
from stream_harness.rules.wording import describe

# How long a gateway has to end its stream, once the provider's is over.
TIME_TO_TELL = 4.0
# A connection that stays open for less running time than this was not left open.
LEFT_OPEN = 2.0
# While its reader has had nothing, a gateway may be waiting to try again.
TIME_TO_RETRY = 10.0
OUTLASTS_STALL = "A provider that stalls: the gateway's timeout, if any, is longer than the case"
STILL_RETRYING = "A provider that keeps failing: the gateway was still retrying when the case ended"

_WHAT_HAPPENED: dict[Fate, str] = {
    "whole": "The provider's stream was over",
    "cut": "The provider's connection broke",
    "early-end": "The provider's stream ended before the answer did",
    "error-event": "The provider sent an error event",
    "refusal": "The provider refused the request",
    "stall": "The gateway gave up on a provider that stalled",
    "dropped": "The gateway left the provider",
}
_A_FAILURE = "an error event, an error status or a broken connection"


def left_open_for(evidence: Evidence, public: Exchange, origin: Exchange) -> float:
    """For how long the reader's stream stayed open after the origin's was over."""
    if public.end is None or origin.end is None or origin.end.how == "open":
        return 0
    return evidence.running_time(origin.end.t, public.end.t)


def check_honesty(crossing: Crossing) -> Iterator[Observation]:
    if crossing.reader_left:
        return
    if crossing.told == "nothing":
        yield from _check_open(crossing)
    elif crossing.fate in ("whole", "dropped"):
        return
    elif crossing.told == "failure" or _is_as_good_as_whole(crossing) or _is_relayed(crossing):
        yield crossing.held("honesty")
    elif crossing.told == "success":
        yield crossing.accuse(
            "honesty",
            f"made-up-success-after-{crossing.fate}",
            f"{_WHAT_HAPPENED[crossing.fate]}, and the gateway ended its stream as a success.",
            expected=_A_FAILURE,
            seen=_success_words(crossing),
            events=describe(crossing.received[-2:]),
        )
    else:
        yield from _check_quiet_end(crossing)


def _success_words(crossing: Crossing) -> str:
    finish = crossing.answer.finish
    return f"the finish reason {finish!r}" if finish else "the event that ends a whole answer"


def _is_as_good_as_whole(crossing: Crossing) -> bool:
    """Whether all of the answer came, and only the closing words were lost."""
    if crossing.fate in ("refusal", "error-event"):
        return False
    back, events = crossing.back, crossing.given()
    if crossing.last.delivered.pending:
        events = crossing.given(also_unfinished=True)[: len(events) + 1]
    is_whole = back.is_whole(events) or any(map(back.is_terminal, events))
    return is_whole and back.model_answer(events).text == crossing.answer.text


def _is_relayed(crossing: Crossing) -> bool:
    """Whether the reader got just what it would have got from the provider itself."""
    public, last = crossing.public, crossing.last
    if crossing.fate == "refusal":
        # Such as a captive portal's page, which is no stream to any client.
        return crossing.told == "quiet-end" and _media_type(public) == _media_type(last)
    if crossing.fate != "early-end" or crossing.translates or crossing.told != "quiet-end":
        return False
    given = last.delivered.fingerprints
    unfinished = 1 if last.delivered.pending else 0
    got = public.delivered.fingerprints
    return got[: len(given)] == given and len(got) <= len(given) + unfinished


def _media_type(stream: Exchange) -> str:
    headers = stream.response.headers if stream.response else {}
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def _check_quiet_end(crossing: Crossing) -> Iterator[Observation]:
    happened, received = _WHAT_HAPPENED[crossing.fate], crossing.received
    unreadable = [event for event in received if event.flaw == "unreadable"]
    reading = crossing.public.delivered
    scraps = [reading.pending, *(block.raw for _, block in reading.bare)]
    level: Level = "error"
    if foreign := [event for event in received if looks_like_an_error(event)]:
        symptom, events = "foreign-error", foreign
        message = (
            f"{happened}. The gateway's error event is not in the form that "
            f"{crossing.front.profile} has for one, so its clients pass over it."
        )
    elif any(b"error" in data for data in [*scraps, *(event.data for event in unreadable)]):
        symptom, events = "unreadable-error", unreadable
        message = (
            f"{happened}. The gateway's error event does not parse on its own: "
            "it is joined to half an event, or is not finished."
        )
    else:
        symptom, events = f"quiet-end-after-{crossing.fate}", list(received[-1:])
        message = f"{happened}, and the gateway ended its stream cleanly, with no error."
        if hides_its_cut(crossing.last):
            message += " It asks over HTTP/1.0: for nginx, set `proxy_http_version 1.1`."
        if crossing.fate == "early-end" and not crossing.translates:
            # Its reader is no worse off than with no gateway.
            level = "warning"
    yield crossing.accuse(
        "honesty",
        symptom,
        message,
        level=level,
        expected=_A_FAILURE,
        seen="a clean end",
        events=describe(events),
    )


def _check_open(crossing: Crossing) -> Iterator[Observation]:
    """We stopped waiting, and the reader had been told nothing."""
    evidence, public, last = crossing.evidence, crossing.public, crossing.last
    if last.end is None or last.end.how == "open":
        if crossing.fate == "stall":
            yield Unsure(OUTLASTS_STALL, "honesty")
        elif crossing.fate not in ("whole", "error-event"):
            yield Unsure(STILL_RETRYING, "honesty")
        return
    waited = left_open_for(evidence, public, last)
    if not crossing.received and len(crossing.attempts) > 1 and crossing.fate != "whole":
        yield Unsure(STILL_RETRYING, "honesty")
    elif waited < LEFT_OPEN:
        yield Unsure(BLURRED)
    else:
        symptom = f"hang-after-{crossing.fate}"
        is_sound = crossing.fate in ("whole", "dropped")
        yield crossing.accuse(
            "honesty",
            crossing.under_conditions("hang-after-end") if is_sound else symptom,
            f"{_WHAT_HAPPENED[crossing.fate]}, and the gateway left its reader hanging.",
            expected="the end of the stream" if is_sound else _A_FAILURE,
            seen=f"nothing for {waited:.0f} s",
        )
