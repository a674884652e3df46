"""Puts the client checks together, and keeps the first divergence from its consequences."""

from collections import Counter
from collections.abc import Iterator
from math import inf

from stream_harness.model.trace import Call
from stream_harness.model.verdict import Delivery, Held, Observation, Remark, Unsure, Violation
from stream_harness.protocols.base import Event
from stream_harness.rules.client.application import ViewStory, views_of
from stream_harness.rules.client.chains import Chain, chains_in, is_stalled
from stream_harness.rules.client.cursors import Harm, check_cursors
from stream_harness.rules.client.fidelity import check_items, check_projection, read_until
from stream_harness.rules.client.outcome import (
    check_error,
    check_partial_end,
    check_recovery,
    check_timeout,
)
from stream_harness.rules.client.retries import check_retries, check_single_run
from stream_harness.rules.evidence import Evidence

# Each of these can bring about those after it.
_CAUSAL_ORDER = (
    *("single-run", "phantom-event", "cursor-reset", "cursor-tracks", "delivery"),
    *("reconnect", "no-silent-end", "dedup", "final-state"),
)
_OF_CONTENT = ("delivery", "dedup", "final-state")


def check_client(evidence: Evidence) -> Iterator[Observation]:
    chains, call = chains_in(evidence), evidence.call
    if call and not chains:
        said = next((str(one.value) for one in evidence.seen if one.what == "error"), "")
        yield Unsure(f"the client opened no stream. {said}".strip())
        return
    observations = list(check_single_run(evidence, chains))
    harm = Harm()
    if call:
        surface = chains[0].surface
        stories = [ViewStory(evidence, call, name, surface, chains) for name in views_of(call)]
        if _was_starved(call, chains):
            yield Unsure("the machine was too busy to answer within the client's time-out")
            return
        if any(story.unparsable for story in stories):
            return
        of_views = list(_views(stories, chains))
        harm = _harm(stories, of_views)
        observations += of_views
    for chain in chains:
        readers = chain.readers(evidence)
        observations += check_cursors(evidence, chain, readers, harm)
        observations += check_retries(evidence, readers)
        observations += check_recovery(chain)
    yield from _first_divergence(observations, call)


def _was_starved(call: Call, chains: list[Chain]) -> bool:
    patience = call.arguments.get("timeout") or inf
    streams = (one for chain in chains for one in chain.streams if not is_stalled(one))
    waits = (
        max(one.longest_silence, (one.response or one.request).t - one.request.t)
        for one in streams
        if one.end and one.end.by == "client"
    )
    return any(wait > 0.8 * patience for wait in waits)


def _views(stories: list[ViewStory], chains: list[Chain]) -> Iterator[Observation]:
    evidence = stories[0].evidence
    last = next((one for one in evidence.seen if one.what in ("end", "error", "timeout")), None)
    finished = last is not None and last.what == "end"
    complete = finished
    for story in stories:
        if not story.view.project:
            yield from check_items(story, finished)
        if finished:
            yield Held("no-silent-end", story.surface.profile)
            lacking = _lacking(story)
            complete &= not lacking
            if lacking:
                yield from check_partial_end(story, lacking)
            elif story.view.project and not story.lossy:
                yield from check_projection(story)
    if last and last.what == "error":
        yield from check_error(stories[0], chains, last)
    elif last and last.what == "timeout":
        yield from check_timeout(stories[0], chains, last)
    whole = stories[0].witnessed
    succeeded = None if whole is None else not any(map(stories[0].surface.is_failure, whole))
    yield Delivery(succeeded, complete)
    if succeeded and not complete and stories[0].lossy:
        yield Remark(
            "Run succeeded, delivery incomplete: a fault lost events in a way that no client "
            "could notice, so what was shown and the stored state may disagree."
        )


def _lacking(story: ViewStory) -> list[Event]:
    """What the run sent and the view needs, but the client never got or read."""
    if story.truth is None:
        return []
    if story.view.project:
        right, shown = story.projection(story.truth)
        broke = any(not read for _, read in story.deliveries)
        read = [event for event, sure in story.deliveries if sure]
        return [] if right == shown else story.lacking(read if broke else story.owed)
    shown_times = Counter(story.shown)
    passed_on = []
    for event, sure in story.deliveries:
        if sure or shown_times[story.sign(event)] > 0:
            passed_on.append(event)
    return story.lacking(passed_on)


def _harm(stories: list[ViewStory], observations: list[Observation]) -> Harm:
    rules = {one.rule for one in observations if isinstance(one, Violation)}
    lost = any(isinstance(one, Delivery) and not one.delivered for one in observations)
    # A client that misreads the stream cannot be expected to know its cursor.
    if "delivery" in rules:
        return Harm(False, False, max(map(read_until, stories)))
    finished = any(one.what == "end" for one in stories[0].evidence.seen)
    # A fault that repeats events itself would repeat them under any cursor.
    replaying = {"repeating", "replaces-ids", "renumbers", "reorders"}
    injected = any(stream.effects & replaying for stream in stories[0].streams)
    return Harm(
        "dedup" in rules and not injected,
        lost and finished and not stories[0].lossy,
        max(map(read_until, stories)),
    )


def _first_divergence(observations: list[Observation], call: Call | None) -> Iterator[Observation]:
    violations = [one for one in observations if isinstance(one, Violation)]
    causal = [one for one in violations if one.rule in _CAUSAL_ORDER and one.level != "warning"]
    first = min(causal, key=lambda one: _CAUSAL_ORDER.index(one.rule), default=None)
    told: set[str] = set()
    # Of two with one id, the error is told.
    for one in sorted(observations, key=lambda one: getattr(one, "level", None) == "warning"):
        if not isinstance(one, Violation):
            yield one
        elif (one is first or one not in causal) and one.id not in told:
            told.add(one.id)
            if call:
                one.profile, one.surface = call.profile, _surface_of(call, one)
                if "+" in one.surface and one.level != "warning":
                    # How views that are read together go wrong depends on which gets there first.
                    one.rule, one.symptom, one.race = "delivery", "views-interfere", True
            yield one


def _surface_of(call: Call, violation: Violation) -> str:
    """The part of the client's API that a finding is about."""
    views = call.arguments.get("views")
    if not views:
        return call.call
    # Projections share their connections, so a defect in handling those is one for all of them.
    of_content = violation.rule in _OF_CONTENT or violation.symptom.partition("@")[0] == "hang"
    if of_content or set(views) <= {"events"} or set(views) <= {"subscribe"}:
        return f"{call.call}.{'+'.join(views)}"
    return f"{call.call}.projections"
