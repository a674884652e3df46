"""Client and server gates where a resume sends events again, or sums them up."""

import pytest

from gates import gate, ids
from stream_harness.peers.reference.follower import Follower

SUMMED_UP = """
name: summed
request: {method: POST, path: /chat, body: {id: "{unique}"}}
resume: {path: "/chat/{stream}", snapshot: so_far}
events: {terminal: done}
text: [{delta: data.text, delta_in: word}]
serve:
  example: |
""" + "".join(
    f'    event: {kind}\n    data: {{"text": "ha"}}\n\n' for kind in [*["word"] * 6, "done"]
)


class ShowsTheReplay(Follower):
    def is_new(self, event):
        return True


class SkipsTheSnapshot(Follower):
    def is_new(self, event):
        is_rejoining = self._answered > 1 and self.surface.is_snapshot(event)
        return super().is_new(event) and not is_rejoining


@pytest.fixture
def options(tmp_path, profile):
    (tmp_path / "cut.yaml").write_text("faults: ['cut:event=4']")
    (tmp_path / "summed.yaml").write_text(SUMMED_UP)
    name = str(tmp_path / "summed.yaml") if profile == "summed" else profile
    return {"profile": (name,), "scenario": (str(tmp_path / "cut.yaml"),)}


@pytest.mark.parametrize("profile", ["ai-sdk", "a2a", "summed"])
async def test_the_reference_client_ends_with_the_whole_text_once(options):
    result = await gate(client="reference", **options)
    assert {case.outcome for case in result.cases} == {"passed"}
    assert not ids(result)


@pytest.mark.parametrize(
    ("profile", "flawed", "finding"),
    [
        ("ai-sdk", ShowsTheReplay, "dedup/ai-sdk/stream.text/counted-twice"),
        ("a2a", SkipsTheSnapshot, "delivery/a2a/stream.text/view-differs"),
    ],
)
async def test_a_client_that_doubles_or_loses_text_is_caught(options, flawed, finding):
    assert finding in ids(await gate(follower=flawed, **options))


@pytest.mark.parametrize("profile", ["ai-sdk", "a2a", "summed"])
async def test_the_embedded_server_resumes_soundly(options):
    result = await gate("resume-during-run", profile=options["profile"])
    assert (result.verdict, ids(result)) == ("pass", [])
    assert "passed" in {case.outcome for case in result.cases}


async def test_a_repeat_with_no_id_is_not_the_clients_fault(tmp_path):
    by_id = SUMMED_UP.replace("snapshot: so_far", "carrier: {header: Last-Event-ID}")
    (profile := tmp_path / "by-id.yaml").write_text(by_id)
    (scenario := tmp_path / "own.yaml").write_text("faults: ['missing-id:event=3', 'cut:event=3']")
    result = await gate(client="reference", profile=(str(profile),), scenario=(str(scenario),))
    assert (result.verdict, ids(result)) == ("pass", [])
