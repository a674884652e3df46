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
    yield from our_failures(evidence)


def our_failures(evidence: Evidence) -> list[Unsure]:
    """A request that we could not pass on may have been for a stream, whatever it accepts."""
    return [
        Unsure(f"the proxy itself failed: {end.detail}", reader=exchange.reader, fatal=True)
        for exchange in evidence.exchanges
        if (end := exchange.end) and end.is_our_failure
    ]
