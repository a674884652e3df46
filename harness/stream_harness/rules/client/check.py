"""Puts the client checks together, and keeps the first divergence from its consequences."""

from collections.abc import Iterator

from stream_harness.model.trace import Call, Seen
from stream_harness.model.verdict import Delivery, Held, Observation, Remark, Unsure, Violation
from stream_harness.protocols.base import Event
from stream_harness.rules.client.application import ViewStory, last_word, views_of
from stream_harness.rules.client.chains import Chain, chains_in, is_stalled
from stream_harness.rules.client.conduct import check_connections_closed, check_log
from stream_harness.rules.client.crash import crash_in
from stream_harness.rules.client.cursors import Aftermath, check_cursors
from stream_harness.rules.client.fidelity import (
    check_damaged_projection,
    check_items,
    check_projection,
    check_restart,
)
from stream_harness.rules.client.hangs import check_timeout
from stream_harness.rules.client.outcome import (
    check_error,
    check_failure_shown,
    check_hooked_end,
    check_partial_end,
    check_recovery,
    check_unwitnessed_end,
)
from stream_harness.rules.client.retries import check_retries, check_single_run
from stream_harness.rules.evidence import Evidence

# Each of these can bring about those after it.
_CAUSAL_ORDER = (
    *("single-run", "phantom-event", "cursor-reset", "cursor-tracks", "delivery"),
    *("reconnect", "no-silent-end", "dedup", "final-state"),
)
_RULES_OF_CONTENT = ("delivery", "dedup", "final-state")
# These neither come of another finding nor cause one.
_INDEPENDENT_SYMPTOMS = ("id-not-inherited", "stale-after-hook")
# A client that hangs up after this share of its time-out has timed out.
_NEARLY = 0.8
STARVED = "the stream was too slow for the client's timeout, even with no fault"


def check_client(evidence: Evidence) -> Iterator[Observation]:
    if crash := crash_in(evidence):
        yield crash
        return
    chains, call = chains_in(evidence), evidence.call
    observations = list(check_single_run(evidence, chains))
    aftermath = None
    if call:
        answering = _answering(chains)
        if not answering:
            said = next((str(seen.value) for seen in evidence.seen if seen.what == "error"), "")
            yield Unsure(f"the client opened no stream. {said}".strip())
            return
        if any(_was_starved(call, chain) for chain in answering):
            yield Unsure(STARVED)
            return
        surface = answering[0].surface
        stories = [ViewStory(evidence, call, name, surface, answering) for name in views_of(call)]
        of_application = list(_check_application(stories, last_word(evidence)))
        aftermath = _aftermath(stories, of_application)
        observations += of_application
    for chain in chains:
        readers = chain.readers(evidence)
        if not (call and chain.only_listens):
            observations += check_cursors(evidence, chain, readers, aftermath)
        observations += check_retries(evidence, readers)
        observations += check_recovery(chain)
    for observation in _without_consequences(observations):
        if call and isinstance(observation, Violation):
            _name_for_the_call(observation, call)
        yield observation


def _answering(chains: list[Chain]) -> list[Chain]:
    """The chains that answer the call. A server may stream its answers to set-up requests too."""
    asked = [chain for chain in chains if not chain.only_listens]
    return [chain for chain in asked if chain.surface.claims(chain.streams[0].request)] or asked


def _was_starved(call: Call, chain: Chain) -> bool:
    """Whether the client timed out on a stream that had more to bring and was not stalled."""
    if not (timeout := call.arguments.get("timeout")):
        return False
    for stream in chain.streams:
        # After its last event, a stream that stays open is silent by nature.
        if any(map(chain.surface.is_terminal, stream.delivered.events)):
            return False
        if stream.end and stream.end.by == "client" and not is_stalled(stream):
            # The client's own timer runs on while we are paused, so this is wall time.
            wait_for_head = (stream.response or stream.request).t - stream.request.t
            if max(stream.longest_silence, wait_for_head) > _NEARLY * timeout:
                return True
    return False


def _check_application(stories: list[ViewStory], last: Seen | None) -> Iterator[Observation]:
    first = stories[0]
    finished = last is not None and last.what == "end"
    for story in stories:
        restart = list(check_restart(story))
        yield from restart
        if any(isinstance(observation, Violation) for observation in restart):
            yield Delivery(None, False)
            return
        if not story.view.project:
            yield from check_items(story, finished)
    lacking = [_lacking(story) for story in stories] if finished else []
    complete = finished and not any(lacking)
    if last is None:
        yield Unsure("the trace stops before the call ends", "no-silent-end")
    elif last.what == "timeout":
        yield from check_timeout(first, last)
    else:
        if last.what == "error":
            yield from check_error(first, last)
        for story, events in zip(stories, lacking, strict=False):
            yield from _check_end(story, events)
        if complete:
            yield from check_log(first)
        yield from check_connections_closed(first, last)
    succeeded = None
    if first.witnessed is not None:
        succeeded = not any(map(first.surface.is_failure, first.witnessed))
    yield Delivery(succeeded, complete)
    if succeeded and not complete and first.lossy:
        yield Remark(
            "Run succeeded, delivery incomplete: a fault lost events in a way that no client "
            "could notice, so what was shown and the stored state may disagree."
        )


def _last_hooks(story: ViewStory) -> list[Seen]:
    """The calls of the error hook that the client did not get over by connecting again."""
    last = story.streams[-1]
    since = (last.response or last.request).t if len(story.streams) > 1 else 0
    hooks = (seen for seen in story.evidence.seen if (seen.what, seen.view) == ("warning", "hook"))
    return [hook for hook in hooks if hook.t >= since]


def _check_end(story: ViewStory, lacking: list[Event]) -> Iterator[Observation]:
    """For one view of a call that ended normally."""
    hooks = _last_hooks(story)
    hides_a_failure = story.view.project and any(map(story.surface.is_failure, story.delivered))
    if hooks and (lacking or hides_a_failure or not story.got_its_end):
        yield from check_error(story, hooks[0])
        yield from check_hooked_end(story, hooks[0])
        return
    if "fails-run" in story.effects:
        yield from check_failure_shown(story)
        return
    if story.truth is None:
        yield from check_unwitnessed_end(story)
    else:
        yield Held("no-silent-end", story.surface.profile)
    if lacking:
        yield from check_partial_end(story, lacking)
    if story.view.project and story.lossy:
        yield from check_damaged_projection(story)
    elif story.view.project and not lacking:
        yield from check_projection(story)


def _lacking(story: ViewStory) -> list[Event]:
    """What the run sent and the view needs, but the client never got or read."""
    if story.truth is None:
        return []
    if story.view.project:
        right, shown = story.true_projection
        if right == shown:
            return []
        read = [event for event, surely_read, _ in story.deliveries if surely_read]
        return story.lacking(story.owed if len(read) == len(story.deliveries) else read)
    passed_on = set(story.shown)
    return story.lacking(
        [event for event, read, _ in story.deliveries if read or story.sign(event) in passed_on]
    )


def _aftermath(stories: list[ViewStory], observations: list[Observation]) -> Aftermath:
    story, read_until = stories[0], max(story.read_until for story in stories)
    violations = [found for found in observations if isinstance(found, Violation)]
    # A client that misreads the stream cannot be expected to know its cursor.
    if any(found.rule == "delivery" and _is_causal(found) for found in violations):
        return Aftermath(read_until=read_until)
    # A fault that repeats events itself would repeat them under any cursor.
    injected = story.effects & {"repeating", "replaces-ids", "renumbers", "reorders"}
    repeated = any(found.rule == "dedup" for found in violations) and not injected
    incomplete = any(isinstance(found, Delivery) and not found.delivered for found in observations)
    finished = any(seen.what == "end" for seen in story.evidence.seen)
    return Aftermath(repeated, incomplete and finished and not story.lossy, read_until)


def _is_causal(violation: Violation) -> bool:
    if violation.level == "warning" or violation.symptom in _INDEPENDENT_SYMPTOMS:
        return False
    return violation.rule in _CAUSAL_ORDER


def _without_consequences(observations: list[Observation]) -> Iterator[Observation]:
    """Keeps the first link of a chain of causes, and one violation for each id."""
    violations = [found for found in observations if isinstance(found, Violation)]
    causal = list(filter(_is_causal, violations))
    first = min(causal, key=lambda found: _CAUSAL_ORDER.index(found.rule), default=None)
    # Once the client has gone wrong, what then cannot be judged is a consequence too.
    dropped = (Violation, Unsure) if first else Violation
    yield from (found for found in observations if not isinstance(found, dropped))
    told: set[str] = set()
    # Of two with one id, the error is told.
    for violation in sorted(violations, key=lambda found: found.level == "warning"):
        if (violation is first or not _is_causal(violation)) and violation.id not in told:
            told.add(violation.id)
            yield violation


def _name_for_the_call(violation: Violation, call: Call) -> None:
    violation.profile, violation.surface = call.profile, _part_of_the_api(call, violation)
    if "+" in violation.surface and violation.level != "warning":
        # How views that are read together go wrong depends on which gets there first.
        violation.rule, violation.symptom, violation.race = "delivery", "views-interfere", True


def _part_of_the_api(call: Call, violation: Violation) -> str:
    views = call.arguments.get("views")
    if not views:
        return call.call
    symptom = violation.symptom.partition("@")[0]
    is_of_one_view = violation.rule in _RULES_OF_CONTENT or symptom in ("hang", "stale-after-hook")
    if is_of_one_view or set(views) in ({"events"}, {"subscribe"}):
        return f"{call.call}.{'+'.join(views)}"
    # Projections share their connections, so a defect in handling those is one for all of them.
    return f"{call.call}.projections"
