"""A server's script fails on the backend with the mistake, and passes on the sound one."""

import asyncio
import json
from pathlib import Path

import pytest

from flawed.backends import MISTAKES, OPTIONS, Mistake, backend
from gates import gate, together

pytestmark = pytest.mark.peers

HAS_HTTPX = Path(__file__).parents[2] / ".peers/httpx-sse/bin/python"
PROMPT = "A private question"
HEADERS = {"HEADERS": OPTIONS["header"][0], "OTHER_HEADERS": OPTIONS["other_header"][0]}
QUICK = {"range(1, 41)": "range(1, 21)"}


def resuming_at(position, finding, cases):
    return Mistake(finding, cases, {"chat.follow(last_event_id)": f"chat.follow({position})"})


CHOSEN = MISTAKES | {
    "skips an event": resuming_at("last_event_id + 1", "resume-complete/", "resume-during-run"),
    "repeats an event": resuming_at(
        "max(0, last_event_id - 1)", "resume-exclusive/", "resume-after-run"
    ),
}


async def status_of(script, url, environment=HEADERS):
    process = await asyncio.create_subprocess_exec(HAS_HTTPX, script, url, env=environment)
    return await process.wait()


async def trial(mistake, out, **options):
    async with backend(mistake.edits | QUICK) as flawed, backend(QUICK) as sound:
        options = OPTIONS | options | {"target_url": flawed, "out": str(out), "run_timeout": 8}
        result = await gate(mistake.cases, **options)
        finding = next(found for found in result.findings if found.id.startswith(mistake.finding))
        assert finding.script, finding.no_script
        runs = [status_of(finding.script, url) for url in (flawed, sound)]
        return await asyncio.gather(*runs), Path(finding.script)


def test_a_script_turns_from_1_to_0(tmp_path):
    trials = together({name: trial(mistake, tmp_path) for name, mistake in CHOSEN.items()})
    statuses = {name: statuses for name, (statuses, _) in trials.items()}
    assert statuses == {name: [1, 0] for name in CHOSEN}


async def test_it_holds_no_secret_and_no_input_and_cannot_tell_without_them(tmp_path):
    mistake = CHOSEN["repeats an event"]
    statuses, script = await trial(mistake, tmp_path, input=json.dumps({"prompt": PROMPT}))
    assert statuses == [1, 0]
    assert PROMPT not in script.read_text() and "alices-token" not in script.read_text()
    async with backend(mistake.edits) as url:
        assert await status_of(script, url, {}) == 2
        (script.parent / "input.json").unlink()
        assert await status_of(script, url) == 2
