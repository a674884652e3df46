"""What the embedded server plays in a profile that is data."""

from collections.abc import Sequence
from functools import cache

from stream_harness.model.errors import UsageError
from stream_harness.model.trace import Data
from stream_harness.peers.embedded.scripts import golden_folder
from stream_harness.protocols.yaml.surface import YamlSurface
from stream_harness.traces.files import read_trace
from stream_harness.wire.sse import Block, SseParser

DEFAULT_SAMPLE = "answer"


def samples_of(surface: YamlSurface) -> dict[str, Sequence[Block]]:
    """The profile's own example, or else the golden traces in the folder of its name."""
    example = surface.description.serve.example
    samples = _example(example) if example else _golden(surface.profile)
    if not samples.get(DEFAULT_SAMPLE):
        raise UsageError(
            f"the embedded server has no stream to play in {surface.profile}: "
            "paste one into the profile as `serve.example`, or give --target-url"
        )
    return samples


def _events_in(body: bytes) -> Sequence[Block]:
    return [block for block in SseParser().feed(body + b"\n\n") if block.data is not None]


@cache
def _example(text: str) -> dict[str, Sequence[Block]]:
    return {DEFAULT_SAMPLE: _events_in(text.encode())}


@cache
def _golden(profile: str) -> dict[str, Sequence[Block]]:
    return {
        path.stem: _events_in(b"".join(r.data for r in read_trace(path) if isinstance(r, Data)))
        for path in sorted((golden_folder() / profile).glob("*.jsonl"))
    }
