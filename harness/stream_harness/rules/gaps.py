"""Says what the recording lacks, so that it is neither guessed at nor blamed on a peer."""

from collections.abc import Iterator

from stream_harness.model.verdict import Observation, Remark, Unsure
from stream_harness.rules.evidence import Evidence

# With the others, the events are all there to be judged.
_LOSES_EVENTS = ("body", "tail", "data")


def check_gaps(evidence: Evidence) -> Iterator[Observation]:
    for stream in evidence.streams:
        for missing in stream.missing.values():
            text = f"{missing.cause.rstrip('.')}. {missing.advice}".strip()
            if missing.what in _LOSES_EVENTS:
                yield Unsure(text, reader=stream.reader, fatal=True)
            else:
                yield Remark(text)
        if stream.end and (stream.end.by, stream.end.how) == ("proxy", "error"):
            reason = f"the proxy itself failed: {stream.end.detail}"
            yield Unsure(reason, reader=stream.reader, fatal=True)
