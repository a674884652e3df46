"""Judges each request of a trace that was taken on both sides of a gateway."""

from collections.abc import Iterator

from stream_harness.model.verdict import Observation, Unsure, Violation
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.gateway.conduct import check_release, check_retries
from stream_harness.rules.gateway.crossing import Crossing, crossings_in, failure_words
from stream_harness.rules.gateway.fidelity import check_fidelity, check_isolation
from stream_harness.rules.gateway.honesty import check_honesty
from stream_harness.rules.gateway.timeliness import check_timeliness
from stream_harness.rules.wording import shorten

TURNED_AWAY = "the gateway did not ask the provider"
# The provider's stream is wrong in a way that no gateway has to notice.
NOT_JUDGED = frozenset({"lossy", "repeating"})


def check_gateway(evidence: Evidence) -> Iterator[Observation]:
    crossings = crossings_in(evidence)
    isolation = [found for crossing in crossings for found in check_isolation(crossing)]
    yield from isolation
    if not any(isinstance(found, Violation) for found in isolation):
        for crossing in crossings:
            yield from _check(crossing)


def _check(crossing: Crossing) -> Iterator[Observation]:
    ends = [exchange.end for exchange in (crossing.public, *crossing.attempts)]
    if ours := next((end for end in ends if end and end.is_our_failure), None):
        yield Unsure(f"the harness failed: {ours.detail}", fatal=True)
    elif not crossing.attempts:
        words = "an answer" if crossing.told == "success" else failure_words(crossing.public)
        yield Unsure(f"{TURNED_AWAY}, and gave {shorten(words)}")
    elif any(NOT_JUDGED & attempt.effects for attempt in crossing.attempts):
        yield Unsure("a gateway is not judged on a stream that loses, repeats or garbles events")
    else:
        yield from check_fidelity(crossing)
        yield from check_honesty(crossing)
        yield from check_retries(crossing)
        yield from check_release(crossing)
        yield from check_timeliness(crossing)
