"""What is derived from a profile's sample: awkward text, and its error event."""

import pytest

from protocols.describing import DOCUMENTED
from stream_harness.model.trace import Request
from stream_harness.protocols.base import Filter, Flaw, Passage
from stream_harness.protocols.yaml.awkward import AWKWARD_SAMPLES
from stream_harness.protocols.yaml.load import load_profile, shipped_profiles
from stream_harness.protocols.yaml.samples import playable_samples

SHIPPED = {profile.name: profile.surfaces[0] for profile in shipped_profiles()}
OWN = """
name: own
request: {method: POST, path: /chat}
events: {%s}
serve:
  example: |
    data: %s

    data: [END]
"""


def own_surface(tmp_path, text):
    (tmp_path / "own.yaml").write_text(text)
    return load_profile(tmp_path / "own.yaml").surfaces[0]


def check_samples(surface):
    samples = playable_samples(surface)
    kinds = [event.kind for event in filter(None, map(surface.decode, samples["answer"]))]
    for name, added in AWKWARD_SAMPLES.items():
        events = list(filter(None, map(surface.decode, samples[name])))
        assert [event.kind for event in events] == kinds
        assert any(added.encode() in event.data for event in events)
        passage = Passage(events, Request(0, 0, "POST", "/"), Filter(), True, True)
        assert not [flaw for flaw in surface.inspect(passage) if isinstance(flaw, Flaw)]


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_profile_stays_sound_with_awkward_text_and_has_an_error_event(name):
    surface = SHIPPED[name]
    check_samples(surface)
    assert surface.is_failure(surface.decode(surface.failure(None)))


def test_the_documented_profile_gets_awkward_text(tmp_path):
    check_samples(own_surface(tmp_path, DOCUMENTED))


@pytest.mark.parametrize("data", ['{"t":"a","type":"token"}', "plain words"])
def test_a_sample_with_little_prose_gets_awkward_text(tmp_path, data):
    check_samples(own_surface(tmp_path, OWN % ('terminal: {data: "[END]"}', data)))


@pytest.mark.parametrize(
    "events", ["failure: oops", "kind: data.type, failure: oops", 'failure: {data.error: "*"}']
)
def test_an_error_event_is_made_from_the_condition(tmp_path, events):
    surface = own_surface(tmp_path, OWN % (f"terminal: end, {events}", "{}"))
    assert surface.is_failure(surface.decode(surface.failure(None)))
