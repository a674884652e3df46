"""Resumes that the server turned down. A signal is right for some cursors, but not for all."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple

from stream_harness.model.verdict import Held, Level, Observation, Violation
from stream_harness.rules.evidence import Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.wording import accuse, describe

_ENOUGH_TO_JUDGE = 3
# A server may forget a run's events so many seconds after its end.
_KEPT_SECONDS = 55


class _CoveredResume(NamedTuple):
    stream: Exchange
    # How many of the baseline's events its cursor covers.
    covered: int


def refusal_of(stream: Exchange) -> str:
    """What the server said, if it turned the request down for any reason but its rate limit."""
    response = stream.response
    if response is None or response.injected or response.status == HTTPStatus.TOO_MANY_REQUESTS:
        return ""
    if response.status >= 400:
        return f"HTTP {response.status}"
    return stream.sent.refusals[-1] if stream.sent.refusals and not stream.sent.fingerprints else ""


def check_refusals(source: Source, baseline: Baseline) -> Iterator[Observation]:
    for stream in source.streams:
        if stream.status < 500 and refusal_of(stream):
            if stream.upstream_cursor is not None:
                yield Held("bad-cursor", source.surface.profile, stream.reader)
    resumes = list(_resumes_with_events_to_come(source, baseline))
    for resume in resumes:
        if _was_told_it_is_over(resume, baseline):
            text = "A resume was told that the stream is over, though events follow its cursor."
            rest = describe(baseline.events[resume.covered : resume.covered + 2])
            yield _accuse(resume, "ended-early", text, events=rest)
    served = [resume for resume in resumes if resume.stream.sent.fingerprints]
    refused = [resume for resume in resumes if refusal_of(resume.stream)]
    if served:
        yield from _refused_at_times(source, baseline, served, refused)
    elif len(refused) >= _ENOUGH_TO_JUDGE and not source.surface.resume_is_optional:
        text = "Every resume was refused, so any dropped connection loses the rest of the stream."
        yield from (_accuse(resume, "refused", text) for resume in refused)


def _resumes_with_events_to_come(source: Source, baseline: Baseline) -> Iterator[_CoveredResume]:
    witness, surface = source.witness, source.surface
    given = {block.id: count for count, block in witness.sent.bare} if witness else {}
    for stream in source.streams:
        cursor = stream.upstream_cursor
        if stream.response is None or stream is witness:
            continue
        if cursor is None:
            covered = 0 if surface.replays_from_start else None
        elif places := baseline.with_cursor(cursor):
            covered = max(places) + 1
        else:
            covered = given.get(cursor)
        if covered is not None and covered < len(baseline.fingerprints):
            # Such a protocol has nothing to resume once the run is over, or nearly so.
            if surface.resumes_after_end or stream.response.t < baseline.events[-1].t - 1:
                yield _CoveredResume(stream, covered)


def _was_told_it_is_over(resume: _CoveredResume, baseline: Baseline) -> bool:
    response = resume.stream.response
    if response is None or response.status != HTTPStatus.NO_CONTENT or response.injected:
        return False
    return baseline.surface.shared or any(baseline.keys[resume.covered :])


def _refused_at_times(
    source: Source, baseline: Baseline, served: list[_CoveredResume], refused: list[_CoveredResume]
) -> Iterator[Violation]:
    """A bounded buffer refuses old cursors only, and never takes one back that it has refused."""
    run_ended = baseline.events[-1].t
    for resume in filter(lambda resume: _is_servers_own_choice(source, resume), refused):
        asked = resume.stream.request.t
        if any(each.covered <= resume.covered and each.stream.request.t > asked for each in served):
            text = "A resume was refused, though the same events were served a moment later."
            level: Level | None = "warning" if _asks_to_wait(resume.stream) else None
            yield _accuse(resume, "sometimes-refused", text, level=level, race=True)
    late = [each for each in refused if 0 < each.stream.request.t - run_ended < _KEPT_SECONDS]
    was_served_late = any(resume.stream.request.t > run_ended for resume in served)
    if source.surface.shared and len(late) >= _ENOUGH_TO_JUDGE and not was_served_late:
        text = "Once the run was over every resume was refused, so a late cut loses the answer."
        yield from (_accuse(resume, "refused-after-run", text) for resume in late)


def _is_servers_own_choice(source: Source, resume: _CoveredResume) -> bool:
    # A socket is bound to whichever runs it finds, and a stream may admit one reader at a time.
    return source.surface.transport != "websocket" and resume.stream.status != HTTPStatus.CONFLICT


def _asks_to_wait(stream: Exchange) -> bool:
    return stream.response is not None and "retry-after" in stream.response.headers


def _accuse(resume: _CoveredResume, symptom: str, message: str, **more: object) -> Violation:
    stream, cursor = resume.stream, resume.stream.upstream_cursor
    return accuse(
        stream,
        "resume-complete",
        symptom,
        message,
        expected=f"the events after {cursor}" if cursor else "the stream from its start",
        seen=refusal_of(stream) or "HTTP 204",
        faults=[{"fault": "cut", "event": resume.covered}] if resume.covered else [],
        **more,
    )
