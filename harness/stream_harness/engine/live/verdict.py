"""Judges what a session has recorded."""

from collections.abc import Iterable, Iterator, Sequence

from stream_harness.engine.conclusion import Concluder, Conclusion
from stream_harness.engine.configuration import judge_for
from stream_harness.engine.incidents.check import KeptTrace
from stream_harness.engine.incidents.story import tell
from stream_harness.engine.live.session import ProxySession, Stretch
from stream_harness.faults.schedule import format_fault
from stream_harness.model.settings import Settings
from stream_harness.model.trace import FaultSpec
from stream_harness.model.verdict import Unsure
from stream_harness.results.tally import Tally
from stream_harness.results.trials import Trial
from stream_harness.rules.client.chains import chains_in
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.gaps import our_failures
from stream_harness.rules.judge import Judgement

_LISTED_FAULTS = 10
_LISTED_REQUESTS = 5
_STORIES = 3
_WIRE_ALONE = (
    "What the application showed. The wire alone cannot show text that it doubled, lost or made "
    "up, or a partial answer that it passed off as whole."
)


def conclude(
    session: ProxySession,
    stretches: Sequence[Stretch],
    settings: Settings,
    subject: dict[str, str],
    *,
    finished: bool,
    doubts: Sequence[str] = (),
    complete: bool = True,
) -> Conclusion:
    """`finished` says that the application is done, so it will not come back to a broken stream."""
    concluder, judge = Concluder(settings), judge_for(settings, True)
    tally = Tally(concluder.redactor)
    tally.subject = subject
    tally.doubts |= dict.fromkeys(doubts)
    story: list[str] = tally.details.setdefault("story", [])
    streamed = broken = False
    unmatched: dict[str, None] = {}
    for stretch in stretches:
        excerpt = KeptTrace(tally.redactor)
        evidence = judge.read(excerpt.through(session.records(stretch)))
        unmatched |= dict.fromkeys(_unmatched_in(evidence))
        if not (evidence.streams or evidence.seen or stretch.unfired or our_failures(evidence)):
            continue
        judgement = judge.judge(evidence)
        judgement.unsure += [
            Unsure(f"{format_fault(spec)} never fired.", fatal=True) for spec in stretch.unfired
        ]
        _note_what_is_unseen(evidence, judgement, tally, finished)
        _attribute_faults(evidence, judgement)
        faults = _fired_on(evidence.exchanges)
        streamed, broken = streamed or bool(evidence.streams), broken or bool(faults)
        story += tell(evidence) if len(tally.cases) < _STORIES else ()
        tally.counts.resumes += sum(stream.is_resume for stream in evidence.streams)
        tally.add(Trial(stretch.name, judgement, excerpt.records, faults))
    if not streamed:
        listed = "; ".join(list(unmatched)[:_LISTED_REQUESTS])
        hint = f" These requests match no profile: {listed}." if listed else ""
        tally.doubts[f"No event stream went through the proxy.{hint}"] = None
    elif session.chaos and not broken:
        tally.doubts["The chaos fired no fault. Raise its rate, or run for longer."] = None
    return concluder.conclude(tally, complete)


def _unmatched_in(evidence: Evidence) -> Iterator[str]:
    """The requests that were no streams, less their queries, which may hold credentials."""
    for exchange in evidence.exchanges:
        if not exchange.surface:
            request, response = exchange.request, exchange.response
            answer = f"HTTP {response.status}" if response else "no answer"
            yield f"{request.method} {request.url.partition('?')[0]} ({answer})"


def _fired_on(exchanges: Iterable[Exchange]) -> list[FaultSpec]:
    faults = {fired.index: fired.fault for exchange in exchanges for fired in exchange.fired}
    return list(faults.values())[-_LISTED_FAULTS:]


def _attribute_faults(evidence: Evidence, judgement: Judgement) -> None:
    """Of all a session's faults, a finding names those that led up to it on its own stream."""
    chains = chains_in(evidence) if judgement.violations else []
    places = {
        stream.request.conn: (chain, count)
        for chain in chains
        for count, stream in enumerate(chain.streams, 1)
    }
    for violation in judgement.violations:
        if violation.faults is None and violation.conn in places:
            chain, count = places[violation.conn]
            violation.faults = _fired_on(chain.streams[max(0, count - _LISTED_FAULTS) : count])


def _note_what_is_unseen(
    evidence: Evidence, judgement: Judgement, tally: Tally, finished: bool
) -> None:
    if evidence.streams and not any(stream.accepted for stream in evidence.streams):
        end = evidence.streams[-1].end
        reason = f"The upstream never began a stream. {end.detail if end else ''}".strip()
        if not all(stream.fired for stream in evidence.streams):
            judgement.unsure.append(Unsure(reason, fatal=True))
    if evidence.seen:
        return
    lines = [_WIRE_ALONE]
    # A 204 is how a server says that there is no more.
    answers = (
        chain
        for chain in chains_in(evidence)
        if not (chain.only_listens or evidence.was_cancelled(chain.streams[0].request))
    )
    left = [chain.streams[-1] for chain in answers if chain.is_broken]
    if any(not last.response or last.response.status != 204 for last in left):
        reason = (
            "A stream broke and was not resumed, or was refused. The wire cannot show whether "
            "the application said so, or passed off a partial answer as whole."
        )
        if finished:
            judgement.unsure.append(Unsure(reason, fatal=True))
        else:
            lines.append(reason)
    tally.not_covered += lines
