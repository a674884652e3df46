"""How a client retries: how soon, how often, and whether it starts the run again."""

from collections.abc import Iterator
from itertools import pairwise
from math import inf
from typing import Literal

from stream_harness.model.verdict import Held, Level, Observation, Unsure
from stream_harness.rules.client.application import last_word
from stream_harness.rules.client.chains import FAIR_RETRIES, Chain, ending, is_prompt
from stream_harness.rules.client.waits import (
    BLURRED,
    RetryWait,
    lengths_of,
    may_be_overhead,
    reports_waits,
    speed_of,
    wait_between,
)
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import accuse
from stream_harness.wire.retry_after import retry_after

# A client that is still at it after the first, or that ever passes the second, has no limit.
ENDLESS_ATTEMPTS = 16
FLOOD_ATTEMPTS = 100
WAITS_TO_JUDGE = 4
_NO_WAIT = 0.025
_GROWTH = 2
# A wait this long needs no growth to spare a server.
_LONG_WAIT = 10
_CLOCK_SLACK = 0.1
_LASTING = 2
# A client sleeps through a pause too, so only part of its wait need lie outside one.
_SHARE_THAT_SHOWS_A_WAIT = 0.5

Streak = list[tuple[Exchange, RetryWait]]


def check_retries(evidence: Evidence, readers: list[Chain]) -> Iterator[Observation]:
    waits_are_known = reports_waits(evidence) or speed_of(evidence) == 1
    for reader in readers:
        for attempts in [reader] if evidence.call else reader.split(_lasted):
            if evidence.header.timed and waits_are_known:
                yield from _backoff(evidence, attempts)
                yield from _retry_after(evidence, attempts)
            yield from _limit(evidence, attempts)
        if evidence.call:
            yield from _stops_when_told(reader)


def _lasted(stream: Exchange, again: Exchange) -> bool:
    """An idle stream that a server closes now and then is no failed attempt."""
    response, end = stream.response, stream.end
    return bool(stream.accepted and response and end and end.t - response.t >= _LASTING)


def streaks(evidence: Evidence, chain: Chain) -> list[Streak]:
    """Each run of failed attempts, with the wait that followed each."""
    found: list[Streak] = [[]]
    for (lost, again), gained in zip(pairwise(chain.streams), chain.progress, strict=False):
        timed = ending(lost) and "timing" not in again.missing
        if gained or not timed:
            found.append([])
        if lost.end and timed and lost.end.t <= again.request.t:
            # A client can act on our refusal as soon as it has the status.
            loss = lost.response if lost.response and lost.response.injected else lost.end
            found[-1].append((lost, wait_between(evidence, lost, loss.t, again)))
    return [streak for streak in found if streak]


def _asked_by(refused: Exchange) -> float | None:
    response = refused.response
    return retry_after(response.headers) if response and response.status >= 400 else None


def _backoff(evidence: Evidence, chain: Chain) -> Iterator[Observation]:
    """A pause can only lengthen a measured wait, so a short one is proof and a long one is not."""
    if any("sets-retry" in stream.effects for stream in chain.streams):
        return
    for streak in streaks(evidence, chain):
        gaps = [wait for _, wait in streak]
        waits, unpaused = lengths_of(evidence, gaps)
        if len(waits) < WAITS_TO_JUDGE or _waits_as_told(chain, streak, waits):
            continue
        shape, last = shape_of(waits), streak[-1][0]
        is_doubtful = shape != shape_of(unpaused) or may_be_overhead(evidence, gaps)
        if shape != "absent" and is_doubtful:
            yield Unsure(BLURRED)
            continue
        yield Held("backoff", chain.surface.profile)
        seen = "waits of " + ", ".join(f"{wait:.2f}" for wait in waits[:8]) + " s"
        when = "a connection that brings nothing new" if last.accepted else "a refusal"
        symptom = f"{shape}-when-{'accepted' if last.accepted else 'refused'}"
        if shape == "absent":
            message = f"After {when}, the client keeps retrying with no backoff."
            yield accuse(last, "backoff", symptom, message, "client", seen=seen)
        elif shape == "flat":
            message = f"After {when}, the client's waits do not grow."
            yield accuse(last, "backoff", symptom, message, "client", level="warning", seen=seen)


def _waits_as_told(chain: Chain, streak: Streak, waits: list[float]) -> bool:
    """A server that sets the wait, by `retry` or by Retry-After, takes the choice on itself."""
    told = [retry / 1000 for s in chain.streams if (retry := s.delivered.retry) is not None]
    if told and min(waits) >= min(told) - _NO_WAIT:
        return True
    asked = (_asked_by(refused) for refused, _ in streak)
    obeyed = [
        wait >= seconds - _CLOCK_SLACK
        for seconds, wait in zip(asked, waits, strict=True)
        if seconds is not None
    ]
    return bool(obeyed) and all(obeyed)


def shape_of(waits: list[float]) -> Literal["absent", "flat", "growing"]:
    """The first two retries may be immediate. A short wait later on is no growth."""
    first, later = min(waits[:3]), sorted(waits[2:])
    if later[max(1, len(later) // 4)] < _NO_WAIT:
        return "absent"
    if later[len(later) * 3 // 4] < _GROWTH * first and first < _LONG_WAIT:
        return "flat"
    return "growing"


def _retry_after(evidence: Evidence, chain: Chain) -> Iterator[Observation]:
    for refused, again in pairwise(chain.streams):
        asked = _asked_by(refused)
        if asked is None or not refused.response or "timing" in again.missing:
            continue
        wait = wait_between(evidence, refused, refused.response.t, again)
        [waited], [unpaused] = lengths_of(evidence, [wait])
        if waited < asked - _CLOCK_SLACK:
            yield accuse(
                again,
                "retry-after",
                "ignored",
                "The client came back sooner than Retry-After allows.",
                "client",
                expected=f"at least {asked:g} s",
                seen=f"{waited:.2f} s",
            )
            return
        if unpaused < asked * _SHARE_THAT_SHOWS_A_WAIT - _CLOCK_SLACK:
            yield Unsure(BLURRED)
        else:
            yield Held("retry-after", chain.surface.profile)


def _limit(evidence: Evidence, chain: Chain) -> Iterator[Observation]:
    attempts, last, outcome = chain.fruitless, chain.streams[-1], last_word(evidence)
    # A side stream is retried until its call ends, whatever the client's budget.
    was_cut_short = outcome is not None and (outcome.what == "timeout" or chain.only_listens)
    # How many attempts fit into a call depends on the machine, so a side stream is never a flood.
    if attempts > FLOOD_ATTEMPTS and not (evidence.call and chain.only_listens):
        yield _endless(chain, "never gives up", None)
    elif was_cut_short and attempts >= ENDLESS_ATTEMPTS:
        # Short of a flood, it may only have a larger budget than we had time for.
        yield _endless(chain, "keeps on", "warning")
    elif outcome is None or attempts < FAIR_RETRIES:
        return
    elif was_cut_short:
        yield from _undecided(evidence, chain)
    elif ending(last):
        yield Held("retry-limit", chain.surface.profile)


def _stops_when_told(chain: Chain) -> Iterator[Observation]:
    """A stream with no last event has only the 204 to say that it is over."""
    if chain.surface.always_terminal:
        return
    for told, again in pairwise(chain.streams):
        if ending(told) == "204":
            message = "The client reconnected after a 204, which tells it to stop."
            yield accuse(again, "retry-limit", "after-204", message, "client", level="warning")
            return


def _undecided(evidence: Evidence, chain: Chain) -> Iterator[Observation]:
    """The client was retrying too slowly to show whether it ever stops."""
    profile = evidence.profiles.get(chain.surface.profile)
    # Where a client may retry for ever, it is right either way.
    may_go_on = profile is not None and profile.levels.get("retry-limit") in ("warning", "off")
    if not (may_go_on or chain.only_listens):
        yield Unsure(
            f"the client was still retrying after {chain.fruitless} attempts", "retry-limit"
        )


def _endless(chain: Chain, conduct: str, level: Level | None) -> Observation:
    # The last attempt may have been cut short by us.
    typical = chain.streams[-2]
    if typical.delivered.fingerprints:
        symptom, fate = "endless-on-repeats", "brings only a repeat"
    elif ending(typical) == "clean-end":
        symptom, fate = "endless-when-empty", "gets an empty stream"
    elif typical.accepted:
        symptom, fate = "endless-when-accepted", "is accepted and then dropped"
    else:
        symptom, fate = "endless-when-refused", "is refused"
    message = f"While every attempt {fate}, the client {conduct}."
    seen = f"{chain.fruitless} attempts with nothing new, and no end"
    last = chain.streams[-1]
    return accuse(last, "retry-limit", symptom, message, "client", level=level, seen=seen)


def check_single_run(evidence: Evidence, chains: list[Chain]) -> Iterator[Observation]:
    """A request that the proxy or the server turned down started nothing."""
    joins = [s for s in evidence.streams if s.accepted and not s.subscription.starts_run]
    rejoined = {join.subscription.source: join.request.t for join in reversed(joins)}
    for surface, example in {chain.surface: chain.streams[0] for chain in chains}.items():
        unanswered: dict[tuple[str, str | None], Exchange] = {}
        for exchange in evidence.exchanges:
            if evidence.role(exchange) or _refused(exchange):
                continue
            if not surface.starts_run(exchange.request):
                continue
            asked = exchange.request.url, exchange.request.body
            earlier = unanswered.pop(asked, None)
            if earlier and evidence.call:
                yield _restart(example, exchange, automatic=True)
            elif earlier and _is_retry(earlier, exchange, rejoined):
                yield _restart(example, exchange, automatic=is_prompt(earlier, exchange))
            if ending(exchange) == "drop" or "cuts" in exchange.effects:
                yield Held("single-run", surface.profile)
                unanswered[asked] = exchange


def _restart(example: Exchange, again: Exchange, automatic: bool) -> Observation:
    message = "The client sent the request that starts the run again, so it ran twice."
    seen = f"{again.request.method} {again.request.url}, twice"
    if automatic:
        return accuse(example, "single-run", "run-restarted", message, "client", seen=seen)
    message += " After so long a wait, a person may have asked for that."
    return accuse(
        example, "single-run", "run-repeated", message, "client", level="warning", seen=seen
    )


def _is_retry(earlier: Exchange, again: Exchange, rejoined: dict[str, float]) -> bool:
    """A client that had found its way back to the first run means to start another."""
    recovered = rejoined.get(earlier.subscription.source, inf) if earlier.surface else inf
    return bool(again.request.body) and again.request.t < recovered


def _refused(exchange: Exchange) -> bool:
    response = exchange.response
    return response is not None and (response.injected or response.status >= 300)
