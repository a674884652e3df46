"""What the embedded server plays in a profile that is data."""

from collections.abc import Sequence
from functools import cache, lru_cache

from stream_harness.model.errors import UsageError
from stream_harness.model.jsonvalue import dump
from stream_harness.model.scenario import StreamEvent
from stream_harness.model.trace import Data
from stream_harness.peers.embedded.golden import golden_folder
from stream_harness.protocols.calls import DEFAULT_SAMPLE
from stream_harness.protocols.yaml.awkward import AWKWARD_SAMPLES, with_awkward_text
from stream_harness.protocols.yaml.growing import grown, has_json_deltas
from stream_harness.protocols.yaml.surface import YamlSurface
from stream_harness.traces.files import read_trace
from stream_harness.wire.formats import EventFormat
from stream_harness.wire.sse import Block

_SURFACES_KEPT = 64
# Text that a client may take for nothing, for a repeat, or for a word of the protocol.
_ODD_DELTAS = (" ", "\n\n", "\t", "ha", "ha", "0", "null", "false", "[DONE]", '"error"', "data: ")


def samples_of(surface: YamlSurface) -> dict[str, Sequence[Block]]:
    """The profile's own example, or else the golden traces in the folder of its name."""
    example = surface.description.serve.example
    samples = (
        _example(example, surface.format) if example else _golden(surface.profile, surface.format)
    )
    if not samples.get(DEFAULT_SAMPLE):
        raise UsageError(
            f"the embedded server has no stream to play in {surface.profile}: "
            "paste one into the profile as `serve.example`, or give --target-url"
        )
    return samples


def playable_samples(surface: YamlSurface) -> dict[str, Sequence[Block]]:
    """The profile's samples, and its answer with each kind of awkward text in it."""
    return _awkward(surface) | samples_of(surface)


@lru_cache(_SURFACES_KEPT)
def _awkward(surface: YamlSurface) -> dict[str, Sequence[Block]]:
    answer = samples_of(surface)[DEFAULT_SAMPLE]
    samples: dict[str, Sequence[Block]] = {
        name: with_awkward_text(surface, answer, added) for name, added in AWKWARD_SAMPLES.items()
    }
    if has_json_deltas(surface, answer):
        samples["odd-deltas"] = grown(surface, answer, _ODD_DELTAS)
    return samples


def blocks_of(stream: Sequence[StreamEvent]) -> list[Block]:
    """The events that a scenario writes out."""
    return [
        Block(
            b"",
            (dump(event.data) if event.text is None else event.text).encode(),
            # "message" is the name of an event that has none.
            "" if event.event == "message" else event.event,
            str(number),
        )
        for number, event in enumerate(stream, 1)
    ]


def _events_in(body: bytes, format: EventFormat) -> Sequence[Block]:
    return [block for block in format.parser().feed(body + b"\n\n") if block.data is not None]


@cache
def _example(text: str, format: EventFormat) -> dict[str, Sequence[Block]]:
    return {DEFAULT_SAMPLE: _events_in(text.encode(), format)}


@cache
def _golden(profile: str, format: EventFormat) -> dict[str, Sequence[Block]]:
    return {
        path.stem: _events_in(
            b"".join(r.data for r in read_trace(path) if isinstance(r, Data)), format
        )
        for path in sorted((golden_folder() / profile).glob("*.jsonl"))
    }
