"""A user's profile file: its mistakes, and the gates that run on it."""

import pytest
from aiohttp import web

from drivers.driving import serving
from protocols.describing import DOCUMENTED
from stream_harness.engine.configuration import profiles_of
from stream_harness.engine.gate import run_gate
from stream_harness.model.errors import HarnessError
from stream_harness.model.settings import Settings
from stream_harness.results.tally import Tally
from stream_harness.traces.redaction import Redactor

RESUME = DOCUMENTED[DOCUMENTED.index("resume:") : DOCUMENTED.index("events:\n")]
BY_BODY = DOCUMENTED.replace(RESUME, "resume: {cursor: data.n, carrier: {body: from.n}}\n")
BY_HEADER = DOCUMENTED.replace(RESUME, "resume: {carrier: {header: X-Cursor}}\n")
FEED = BY_BODY.replace("{body: from.n}", "{query: after}").replace("method: POST", "method: GET")
FEED = FEED.replace("  body: {prompt: Say hello.}\n", "")
EVENTS = [
    "\n".join(map(str.strip, event.strip().splitlines())) + "\n\n"
    for event in DOCUMENTED.partition("example: |")[2].split("\n\n")
]


@pytest.fixture
def gate(tmp_path):
    async def run(text, only="", **options):
        (path := tmp_path / "mine.yaml").write_text(text)
        tally = Tally(Redactor())
        settings = Settings(profile=(str(path),), **options)
        await run_gate(settings, lambda name: only in name and "search" not in name, tally)
        assert not tally.doubts
        return tally

    return run


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("terminal:", "termnal:", "did you mean 'terminal'"),
        ("order: data.n", "order: n", r"events.order.*data\.n"),
        ("{query: after}", "{query: a, header: b}", "exactly one"),
        ("{query: after}", "{body: after}", "a GET has no body"),
        ("/chats/{stream}/events", "/events", "go together"),
        ("path: /chats\n", "path: http://127.0.0.1/chats\n", "no host"),
        ("path: /chats\n", "path: /{stream}/{stream}\n", "request.path.*only a resume"),
        ("order: data.n", "kind: ''", "events.kind"),
        ("name: my-chat", "name: a\nlevels: {dedupe: off}", "did you mean 'dedup'"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, old, new, said):
    (path := tmp_path / "mine.yaml").write_text(DOCUMENTED.replace(old, new))
    with pytest.raises(HarnessError, match=f"mine.yaml.*{said}"):
        profiles_of(Settings(profile=(str(path),)))


@pytest.mark.parametrize(
    "text", [DOCUMENTED, BY_BODY, BY_HEADER, FEED], ids=["name", "body", "header", "feed"]
)
async def test_each_carrier_resumes(gate, text):
    for tally, rule in (
        (await gate(text), "resume-complete"),
        (await gate(text, "resume-after-cut", client="reference"), "cursor-tracks"),
    ):
        assert not tally.proofs
        assert tally.evidence["my-chat"][rule]


def chats(posts, skips=0):
    async def handler(request):
        after = request.query.get("after", "0")
        if request.method == "POST":
            posts.append(await request.json())
            after = str(posts[-1].get("from", {}).get("n", 0))
        if request.path == "/" or not after.isdecimal():
            return web.Response(status=404)
        first = int(after) and int(after) + skips
        return web.Response(text="".join(EVENTS[first:]), content_type="text/event-stream")

    return serving(handler)


@pytest.mark.parametrize(("skips", "rules"), [(0, set()), (1, {"resume-complete"})])
async def test_a_target_is_sent_the_input_and_judged(gate, skips, rules):
    async with chats(posts := [], skips) as url:
        tally = await gate(DOCUMENTED, target_url=url, input='{"model": "small"}')
    assert posts == [{"prompt": "Say hello.", "model": "small"}] * tally.counts.runs
    assert {proof.violation.rule for proof in tally.proofs.values()} == rules


async def test_a_resume_that_repeats_the_request_counts_as_a_run(gate):
    async with chats(posts := []) as url:
        tally = await gate(BY_BODY, target_url=url, max_runs=3)
    assert len(posts) == tally.counts.runs == 3
    assert not tally.proofs


async def test_a_shipped_profile_sends_nothing_without_an_input():
    async with chats(posts := []) as url:
        settings = Settings(profile=("anthropic",), target_url=url)
        with pytest.raises(HarnessError, match="--input"):
            await run_gate(settings, lambda name: True, Tally(Redactor()))
    assert not posts
