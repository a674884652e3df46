"""Resumes that the server turned down. A signal is right for some cursors, but not for all."""

from collections.abc import Iterator

from stream_harness.model.verdict import Held, Observation
from stream_harness.rules.evidence import Source
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.baseline import Baseline
from stream_harness.rules.wording import accuse, describe

_ENOUGH_TO_JUDGE = 3


def _refusal(stream: Exchange) -> str:
    response = stream.response
    if response is None or response.injected or response.status == 429:
        return ""
    if response.status >= 400:
        return f"HTTP {response.status}"
    return stream.sent.refusals[-1] if stream.sent.refusals and not stream.sent.fingerprints else ""


def check_refusals(source: Source, baseline: Baseline) -> Iterator[Observation]:
    refused: list[tuple[Exchange, int]] = []
    served = False
    for stream in source.streams:
        cursor, response = stream.upstream_cursor, stream.response
        if cursor is None or response is None:
            continue
        position = max(baseline.with_cursor(cursor), default=None)
        if _refusal(stream) and response.status < 500:
            yield Held("bad-cursor", source.surface.profile, stream.reader)
        if position is None or position == len(baseline.fingerprints) - 1:
            continue
        cut = [{"fault": "cut", "event": position + 1}]
        served |= bool(stream.sent.fingerprints)
        if _refusal(stream):
            refused.append((stream, position))
        elif (
            response.status == 204 and not response.injected and any(baseline.keys[position + 1 :])
        ):
            message = "A resume was told that the stream is over, though events follow its cursor."
            rest = describe(baseline.events[position + 1 : position + 3])
            yield accuse(stream, "resume-complete", "ended-early", message, events=rest, faults=cut)
    if len(refused) >= _ENOUGH_TO_JUDGE and not served:
        for stream, position in refused:
            yield accuse(
                stream,
                "resume-complete",
                "refused",
                "Every resume was refused, so any dropped connection loses the rest of the stream.",
                expected=f"the events after {stream.upstream_cursor}",
                seen=_refusal(stream),
                faults=[{"fault": "cut", "event": position + 1}],
            )
