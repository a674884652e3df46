"""What a server promises, on an ordinary backend with a seven-line profile."""

import asyncio
import re
import subprocess
import sys

import pytest
from aiohttp import web

import stream_harness
from flawed.backends import EXAMPLE, MISTAKES, OPTIONS, backend
from gates import gate, ids, together
from stream_harness.engine import last_failed
from stream_harness.engine.server import waiting
from stream_harness.engine.target import Target
from stream_harness.peers.embedded.server import listening

PAGE = EXAMPLE.parents[1] / "gate-a-backend.md"
FAILING = {"    for number in range(1, 41):": "    raise OSError\n    for number in ():"}
PAGED = MISTAKES["ends every answer after ten events"].edits
SKIPS_ONCE = {
    "    chat = chats.get(": "    last_event_id += last_event_id == 25\n    chat = chats.get("
}
BOUNDED = {
    "    if not 0 <=": (
        "    if last_event_id < len(chat.log) - 15:\n"
        "        raise HTTPException(416)\n"
        "    if not 0 <="
    )
}
WRONG_TEXT = {'chat.add("done")': 'chat.add("done", text="Not what the tokens said.")'}
LARGE = {'f"{prompt} {number}. "': 'f"{prompt} {number}. " + "x" * 300_000'}
GIVES_UP_ON_SLOW_READERS = LARGE | {
    "                position += 1\n                yield event\n": (
        "                position += 1\n"
        "                began = asyncio.get_running_loop().time()\n"
        "                yield event\n"
        "                if asyncio.get_running_loop().time() - began > 1.5:\n"
        "                    return\n"
    )
}


async def gate_on(cases=None, edits=None, **options):
    async with backend(edits) as url:
        return await gate(cases, target_url=url, **(OPTIONS | options))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backends")
    (folder / "jobs.yaml").write_text("runs: [{input: {prompt: One}}, {input: {prompt: Two}}]")
    (folder / "cut.yaml").write_text("subject: server\nfaults: ['cut:event=3,at=data']")
    (folder / "many.yaml").write_text(f"runs: {[{'input': {'prompt': word}} for word in 'ABCD']}")
    crowded = {"cases": "uncut or isolation", "workload": str(folder / "many.yaml"), "max_runs": 5}
    closes_early = "levels: {grammar/left-to-resume: 'off'}"
    (folder / "polling.yaml").write_text((EXAMPLE / "profile.yaml").read_text() + closes_early)
    polling = (str(folder / "polling.yaml"),)
    [text] = re.findall(r"```yaml\n(text:.*?)```", PAGE.read_text(), re.DOTALL)
    (folder / "text.yaml").write_text((EXAMPLE / "profile.yaml").read_text() + text)
    flawed = {
        name: gate_on(mistake.cases, mistake.edits, run_timeout=8)
        for name, mistake in MISTAKES.items()
    }
    return together(
        flawed
        | {
            "sound": gate_on(),
            "bounded": gate_on("resume-after", BOUNDED),
            "no whole text": gate_on("uncut", profile=(str(folder / "text.yaml"),)),
            "wrong text": gate_on("uncut", WRONG_TEXT, profile=(str(folder / "text.yaml"),)),
            "polled": gate_on("uncut or resume-after-run", PAGED, profile=polling),
            "polled, loses": gate_on("resume-after-run", PAGED | SKIPS_ONCE, profile=polling),
            "no second user": gate_on("uncut", other_header=()),
            "unknown second user": gate_on("other-user", other_header=("Authorization: nobody",)),
            "failing": gate_on(edits=FAILING),
            "workload": gate_on("uncut", workload=str(folder / "jobs.yaml")),
            "crowded": gate_on(**crowded),
            "crowded, mixed": gate_on(edits=MISTAKES["its chats share one log"].edits, **crowded),
            "scenario": gate_on(scenario=(str(folder / "cut.yaml"),)),
            "explore": gate_on(seconds=60, max_runs=1),
        }
    )


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_fails_under_its_rule(results, name):
    assert [id for id in ids(results[name]) if id.startswith(MISTAKES[name].finding)]


def test_the_sound_backend_passes_and_is_told_what_held(results):
    result = results["sound"]
    assert (result.verdict, ids(result)) == ("pass", [])
    assert result.evidence["my-chat"].keys() >= {"stream-ends", "disconnect", "isolation", "access"}
    assert len(result.held) == 6
    subjects = [gap.partition(":")[0] for gap in result.not_covered]
    assert subjects == ["a reader that stops reading", "a resume after a very long run", "deploys"]


def test_what_was_not_tried_names_the_option_that_would_try_it(results):
    assert any("--other-header" in gap for gap in results["no second user"].not_covered)


def test_a_second_user_whom_the_server_does_not_know_proves_nothing(results):
    result = results["unknown second user"]
    assert not [line for line in result.held if "second user" in line]
    assert any("HTTP 401" in gap for gap in result.not_covered)


def test_a_gate_whose_every_run_failed_is_inconclusive_and_shows_the_failure(results):
    assert results["failing"].verdict == "inconclusive"
    assert "The model failed." in results["failing"].inconclusive[0]


def test_a_server_that_may_close_for_polling_is_judged_on_the_whole_answer(results):
    assert (results["polled"].verdict, ids(results["polled"])) == ("pass", [])
    assert ids(results["polled, loses"]) == ["resume-complete/my-chat/stream/lost-after-run"]


def test_the_manuals_text_key_notices_wrong_content(results):
    assert (results["no whole text"].verdict, ids(results["no whole text"])) == ("pass", [])
    assert ids(results["wrong text"]) == ["message-content/my-chat/stream/deltas-differ"]


def test_a_bounded_buffer_that_says_so_is_sound(results):
    assert (results["bounded"].verdict, ids(results["bounded"])) == ("pass", [])


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({"text": "<p>Hello", "content_type": "text/html"}, "text/html"),
        ({"status": 307, "headers": {"Location": "/login"}}, "/login"),
        ({"status": 404}, "HTTP 404"),
    ],
)
async def test_what_is_no_stream_gets_one_message_and_no_verdict(answer, words):
    async def handle(request):
        return web.Response(**answer)

    async with listening([web.post("/chats", handle)]) as url:
        with pytest.raises(stream_harness.HarnessError, match=words):
            await asyncio.to_thread(stream_harness.run, target_url=url, **OPTIONS)


async def test_a_run_of_only_the_failed_cases_says_that_the_others_were_left_out(
    monkeypatch, tmp_path
):
    failed = last_failed.LastFailed({"my-chat/stream/other-user"})
    monkeypatch.setattr(last_failed, "last_failed", lambda settings: failed)
    options = OPTIONS | {"failed": True, "out": str(tmp_path)}
    async with backend({"range(1, 41)": "range(1, 4)"}) as url:
        again = await asyncio.to_thread(stream_harness.run, target_url=url, **options)
    assert again.result.not_covered[0].endswith("leave out --failed")
    assert "runs side by side: those cases were not selected" in again.result.not_covered


def test_a_workload_needs_no_assistant(results):
    passed = [case.name for case in results["workload"].cases if case.outcome == "passed"]
    assert passed == ["my-chat/stream-2/uncut", "my-chat/stream/uncut"]


def test_with_no_runs_left_for_it_isolation_is_judged_on_the_first_runs(results):
    sound = results["crowded"]
    assert (sound.verdict, sound.counts.runs) == ("pass", 4)
    assert any(line.startswith("Two runs side by side") for line in sound.held)
    assert "isolation/my-chat/stream/mixed" in ids(results["crowded, mixed"])


@pytest.mark.parametrize("kind", ["scenario", "explore"])
def test_schedules_run_in_a_profile_that_is_data(results, kind):
    assert (results[kind].verdict, results[kind].counts.runs) == ("pass", 1)
    assert results[kind].counts.resumes > 0


def test_only_silence_after_a_whole_answer_is_a_hang_before_the_run_timeout(monkeypatch, tmp_path):
    monkeypatch.setattr(waiting, "_AFTER_THE_ANSWER", 0.3)
    profile = tmp_path / "profile.yaml"
    text = (EXAMPLE / "profile.yaml").read_text()
    profile.write_text(text.replace("terminal:", "last_content: finish, terminal:"))
    done = 'await chat.add("done")'
    endings = {"never": 'await chat.add("finish")', "thinks": f"await asyncio.sleep(1); {done}"}
    short = {"range(1, 41)": "range(1, 6)"}
    results = together(
        {
            name: gate_on("uncut", short | {done: code}, profile=(str(profile),))
            for name, code in endings.items()
        }
    )
    assert ids(results["never"]) == ["stream-ends/my-chat/stream/hang"]
    assert (results["thinks"].verdict, ids(results["thinks"])) == ("pass", [])


def test_a_reader_that_stalls_gets_everything_or_an_error():
    results = together(
        {
            "sound": gate_on("stalled-reader", LARGE),
            "flawed": gate_on("stalled-reader", GIVES_UP_ON_SLOW_READERS),
        }
    )
    assert (results["sound"].verdict, results["sound"].counts.passed) == ("pass", 1)
    assert "stream-ends/my-chat/stream/stalled-ended-early" in ids(results["flawed"])


@pytest.mark.parametrize(("max_runs", "runs"), [(None, 1), (3, 3)])
async def test_a_remote_target_gets_the_request_once_unless_more_is_allowed(
    monkeypatch, max_runs, runs
):
    monkeypatch.setattr(Target, "is_local", False)
    result = await gate_on("uncut or disconnect or side-by-side", max_runs=max_runs)
    assert (result.verdict, result.counts.runs) == ("pass", runs)
    assert any("--max-runs" in gap for gap in result.not_covered)


@pytest.mark.parametrize(("word", "status"), [("{number}", 0), ("{next(resumes)}", 2)])
async def test_record_refuses_a_stream_that_differs_in_each_run(tmp_path, word, status):
    golden = tmp_path / "golden.jsonl"
    edits = {"{prompt} {number}. ": f"{word}. ", "range(1, 41)": "range(1, 5)"}
    async with backend(edits) as url:
        options = ["--target-url", url, "--profile", *OPTIONS["profile"], "-o", golden]
        command = [sys.executable, "-m", "stream_harness", "record", *options]
        command += ["--header", *OPTIONS["header"]]
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert (done.returncode, golden.exists()) == (status, status == 0)
    assert ("streamed different events" in done.stderr) == (status == 2)


def test_the_manual_shows_the_profile_and_what_the_gate_says_of_it(results):
    page = PAGE.read_text()
    result = results["sound"]
    assert (EXAMPLE / "profile.yaml").read_text() in page
    assert [line for line in result.held + result.not_covered if line not in page] == []
