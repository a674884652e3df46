"""Whether what went into a gateway came out, once, and in its own protocol's grammar."""

from collections.abc import Iterator, Sequence
from typing import Any

from stream_harness.model.answer import ModelAnswer
from stream_harness.model.jsonvalue import dump, parse, value_or_text
from stream_harness.model.verdict import Held, Observation, Remark, Violation
from stream_harness.protocols.base import Event, Filter, Flaw, Passage, Surface
from stream_harness.rules.client.chains import stall_seconds
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.gateway.crossing import (
    SHORTEST_TIMEOUT,
    Crossing,
    failure_words,
    looks_like_an_error,
    tag_of,
)
from stream_harness.rules.sameness import shared_length
from stream_harness.rules.wording import contrast, describe, shorten

_NAMES = {
    "text": "text",
    "reasoning": "reasoning",
    "tool-calls": "tool calls",
    "tool-indexes": "separate indexes of the tool calls",
    "finish": "finish reason",
    "usage": "usage",
    "events": "events",
}
_CONTINUED = (
    "After a failure, the gateway asked the provider to go on from the text so far. Ours cannot, "
    "so whether that text would be repeated is not known."
)


def check_isolation(crossing: Crossing) -> Iterator[Observation]:
    readers = crossing.arguments.get("readers", 1)
    if readers == 1 or not crossing.received:
        return
    # The text may be cut anywhere, and a stream need have none.
    got = crossing.answer.text + "".join(e.data.decode(errors="replace") for e in crossing.received)
    others = [tag_of(number) for number in range(1, readers + 1) if number != crossing.number]
    if any(tag in got for tag in others):
        message = "Streams that run side by side mix: a reader got part of another one's answer."
        expected = f"only text marked {tag_of(crossing.number)}"
        yield crossing.accuse("isolation", "mixed", message, expected=expected, seen=shorten(got))
    else:
        yield crossing.held("isolation")


def check_fidelity(crossing: Crossing) -> Iterator[Observation]:
    if crossing.fate in ("whole", "dropped") and not crossing.reader_left:
        found = list(_check_whole(crossing))
    else:
        found = list(_check_part(crossing))
    yield from found
    # What a misreading does to the grammar is the same bug.
    differs = any(isinstance(each, Violation) for each in found)
    # A gateway may tell of a cut that came after the last event.
    was_cut = "cuts" in crossing.last.effects
    if crossing.fate == "whole" and crossing.told == "success" and not was_cut:
        for each in _check_grammar(crossing):
            if not differs or (not crossing.conditions and each.rule != "message-content"):
                yield each


def _check_whole(crossing: Crossing) -> Iterator[Observation]:
    """The provider's last stream was sound, so all of it is owed."""
    if crossing.told == "failure":
        # A gateway may pass on a break that came after the last event, or give up on a retry.
        if any(map(_broke, crossing.attempts)):
            yield from _check_part(crossing)
        else:
            yield crossing.accuse(
                "fidelity",
                crossing.under_conditions("failed"),
                "The provider's stream was legal, and the gateway turned it into a failure.",
                expected="the whole answer",
                seen=shorten(failure_words(crossing.public)),
            )
        return
    if crossing.told == "nothing":
        yield from _check_part(crossing)
        return
    given = _parts_of(crossing, crossing.back, crossing.given())
    got = _parts_of(crossing, crossing.front, crossing.received)
    if crossing.fate == "dropped":
        message = "The gateway truncated a good stream, and ended it as if it were complete."
        yield crossing.accuse("fidelity", crossing.under_conditions("truncated"), message)
        return
    differing = [part for part in given if given[part] != got[part]]
    if "events" in differing and _is_only_the_unfinished_event(crossing, got["events"]):
        differing = []
    if len(crossing.attempts) > 1 and _repeats(crossing):
        yield from _repeated(crossing)
        return
    if "tool-calls" in differing and "tool-indexes" in differing:
        differing.remove("tool-indexes")
    # Once the text is wrong, the rest says nothing new.
    for part in ["text"] if "text" in differing else differing:
        yield _differs(crossing, part, given[part], got[part])
    if not differing:
        yield from _check_tool_ids(crossing)
    if any(given.get("usage", {}).values()):
        yield from _check_usage_asked_for(crossing)
    yield crossing.held("fidelity")
    if len(crossing.attempts) > 1:
        yield crossing.held("fallback")


def _check_tool_ids(crossing: Crossing) -> Iterator[Violation]:
    """New ids are fine. Some protocols need none, so a gateway that translates may drop them."""
    if crossing.translates or "tool-calls" not in crossing.parts:
        return
    given = [call.id for call in crossing.back.model_answer(crossing.given()).tool_calls]
    got = [call.id for call in crossing.answer.tool_calls]
    if _tell_calls_apart(given) and not _tell_calls_apart(got):
        yield crossing.accuse(
            "fidelity",
            crossing.under_conditions("tool-ids-lost"),
            "A tool call came out with no id of its own, so its result cannot be sent back.",
            expected=f"an id for each call, such as {dump(given)}",
            seen=shorten(dump(got)),
        )


def _check_usage_asked_for(crossing: Crossing) -> Iterator[Violation]:
    """Our provider counts unasked. It is a warning, since the gateway might count for itself."""
    is_owed = crossing.front.asks_for_usage(crossing.public.request)
    if is_owed and not crossing.back.asks_for_usage(crossing.last.request):
        message = (
            "The reader is owed the usage, and the gateway did not ask its provider for it. "
            "A real provider would send none."
        )
        yield crossing.accuse("fidelity", "unasked-usage", message, level="warning")


def _tell_calls_apart(ids: Sequence[str]) -> bool:
    return all(ids) and len(set(ids)) == len(ids)


def _broke(attempt: Exchange) -> bool:
    """A brief stall only parts two reads."""
    return any(
        "breaking" in fired.effects and stall_seconds(fired) >= SHORTEST_TIMEOUT
        for fired in attempt.fired
    )


def _is_only_the_unfinished_event(crossing: Crossing, got: list[Any]) -> bool:
    given = _plain(crossing.given())
    return bool(crossing.last.delivered.pending) and got[:-1] == given


def _check_part(crossing: Crossing) -> Iterator[Observation]:
    """The stream stopped early, and what came until then must be the start of the answer."""
    if not crossing.received:
        return
    if len(crossing.attempts) > 1:
        yield from _repeated(crossing) if _repeats(crossing) else [crossing.held("fallback")]
        return
    if "text" in crossing.parts:
        given = crossing.back.model_answer(crossing.given(also_unfinished=True)).text
        # A gateway may tell of the failure in the text, which `honesty` judges.
        got = crossing.answer.text[: len(given)]
        if not given.startswith(got) and crossing.told != "success":
            yield _differs(crossing, "text", given, crossing.answer.text)


def _repeats(crossing: Crossing) -> bool:
    """Whether the reader got more than any one of the provider's streams held."""
    streams = [list(attempt.sent.events) for attempt in crossing.attempts]
    streams.append(crossing.given(also_unfinished=True))
    if "text" not in crossing.parts:
        got = _plain([event for event in crossing.received if not looks_like_an_error(event)])
        return len(got) > max(map(len, streams)) or _starts_again(got, _plain(streams[-1]))
    shown = _prose(crossing.answer)
    return any(
        _starts_again(text, max(given, key=len))
        for text, *given in zip(
            shown, *(_prose(crossing.back.model_answer(events)) for events in streams), strict=True
        )
    )


def _prose(answer: ModelAnswer) -> tuple[str, str]:
    return answer.text, answer.reasoning


def _starts_again(got: Sequence[Any], given: Sequence[Any]) -> bool:
    """Whether `got` leaves `given` only to go back to its start."""
    fork = shared_length(got, given)
    # The repeat may happen to begin like what should have come.
    return fork < len(got) and any(
        got[at : fork + 1] == given[: fork + 1 - at] for at in range(1, fork + 1)
    )


def _repeated(crossing: Crossing) -> Iterator[Observation]:
    first = crossing.back.model_answer(crossing.attempts[0].delivered.events).text.strip()
    if first and first in _texts_in(parse(crossing.last.request.body)):
        yield Remark(_CONTINUED)
        return
    has_text = "text" in crossing.parts
    given = crossing.given(also_unfinished=True)
    yield crossing.accuse(
        "fallback",
        "repeated",
        "After a failure the gateway asked again, and repeated what its reader already had.",
        **contrast(
            crossing.back.model_answer(given).text if has_text else _plain(given),
            crossing.answer.text if has_text else _plain(crossing.received),
        ),
    )


def _texts_in(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _texts_in(item)]
    return [value.strip()] if isinstance(value, str) else []


def _plain(events: Sequence[Event]) -> list[Any]:
    """Each event's name and value, however it was spelled."""
    return [[event.kind, value_or_text(event.content)] for event in events]


def _parts_of(crossing: Crossing, surface: Surface, events: Sequence[Event]) -> dict[str, Any]:
    """What must be equal on both sides. What the provider did not say, a gateway may fill in."""
    if "text" not in crossing.parts:
        return {"events": _plain(events)}
    answer, given = surface.model_answer(events), crossing.back.model_answer(crossing.given())
    finish = answer.finish
    if finish == "tools" and "finish-for-tools" not in crossing.parts:
        finish = "stop"
    usage = {"input": answer.input_tokens, "output": answer.output_tokens}
    counted = {"input": given.input_tokens, "output": given.output_tokens}
    parts: dict[str, Any] = {
        "text": answer.text,
        "reasoning": answer.reasoning,
        "tool-calls": [[call.name, call.arguments] for call in answer.tool_calls],
        "finish": finish if given.finish else None,
        "usage": {name: count for name, count in usage.items() if counted[name] is not None},
    }
    parts = {part: value for part, value in parts.items() if part in crossing.parts}
    # A gateway may separate calls that its provider gave one index.
    are_separate = len({call.index for call in given.tool_calls}) == len(given.tool_calls)
    if "tool-calls" in parts and are_separate:
        parts["tool-indexes"] = [call.index for call in answer.tool_calls]
    return parts


def _differs(crossing: Crossing, part: str, given: Any, got: Any) -> Violation:
    is_lost = not (any(got.values()) if isinstance(got, dict) else got)
    # Under an odd framing, chance decides whether some or all of it is lost.
    how = "lost" if is_lost and part not in ("text", "events") else "changed"
    message = f"The gateway did not pass on the {_NAMES[part]} that the provider sent."
    change = {"expected": dump(given), "seen": dump(got)} if part == "usage" else {}
    symptom = crossing.under_conditions(f"{part}-{how}")
    return crossing.accuse("fidelity", symptom, message, **(change or contrast(given, got)))


def _inspected(stream: Exchange, surface: Surface) -> list[Flaw | str]:
    events = list(stream.delivered.events)
    passage = Passage(events, stream.request, Filter(), from_start=True, whole=True, end=stream.end)
    return list(surface.inspect(passage))


def _check_grammar(crossing: Crossing) -> Iterator[Held | Violation]:
    """A flaw that the provider's own stream has is not the gateway's."""
    theirs = _inspected(crossing.last, crossing.back)
    told = {(flaw.rule, flaw.symptom) for flaw in theirs if isinstance(flaw, Flaw)}
    found = _inspected(crossing.public, crossing.front)
    if (index := crossing.public.delivered.flawed.get("unreadable")) is not None:
        found.append(Flaw("envelope", "unreadable", "An event's data is not JSON.", index))
    for flaw in found:
        if isinstance(flaw, str):
            yield crossing.held(flaw)
        elif (flaw.rule, flaw.symptom) not in told:
            told.add((flaw.rule, flaw.symptom))
            yield crossing.accuse(
                flaw.rule,
                crossing.under_conditions(flaw.symptom),
                flaw.message,
                level=flaw.level,
                events=describe(crossing.received[flaw.index : flaw.index + 1]),
                **(contrast(flaw.expected, flaw.seen) if flaw.expected != flaw.seen else {}),
            )
