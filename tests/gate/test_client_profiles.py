"""A client gets every gate in a profile that is data, on the embedded server and on a real one."""

import sys
from contextlib import asynccontextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import aiohttp
import pytest

from flawed.backends import EXAMPLE, OPTIONS, backend
from gates import gate, ids
from stream_harness.engine.configuration import profiles_of
from stream_harness.model.settings import Settings
from stream_harness.peers.embedded.server import embedded_server
from stream_harness.peers.embedded.service import Service
from stream_harness.peers.reference.follower import Follower

QUESTION = '{"model": "some", "messages": []}'
CHAT = """
name: {name}
request: {{method: POST, path: /chat, body: {body}}}
resume: {{carrier: {{header: Last-Event-ID}}, path: "/chat/{{stream}}", stream: {field}}}
events: {{terminal: done}}
serve:
  example: |
    event: word
    data: {{"text": "one"}}

    event: word
    data: {{"text": "two"}}

    event: done
    data: {{}}
"""
PATH_DROPPING_DRIVER = """
import json
from urllib.parse import urljoin
from stream_harness_driver import load, offer, serve

client = load("urllib.request")

async def application(case):
    url, body = urljoin(case.arguments["url"], "/api/chat"), json.dumps(case.arguments["input"])
    for line in client.urlopen(url, body.encode()):
        await case.item("events", {"json": json.loads(line)})

serve(application, [offer("stream", "ollama", variant="sync")])
"""


def chat_profile(folder, name="chat", field="header.location", body="{}"):
    path = folder / "chat.yaml"
    path.write_text(CHAT.format(name=name, field=field, body=body))
    return str(path)


def scenario(folder, text):
    (folder / "own.yaml").write_text(text)
    return (str(folder / "own.yaml"),)


def outcomes(result):
    return {case.name: case.outcome for case in result.cases}


def post(url):
    with build_opener(ProxyHandler({})).open(url, b"{}") as response:
        return response.read().decode()


class Counting(Service):
    """Notes each request that starts a run."""

    runs = 0

    async def stream(self, request, *rest, **more):
        self.runs += request.method == "POST"
        return await super().stream(request, *rest, **more)


class AsksAgain(Follower):
    """Sends its first request again until an answer arrives, as the model APIs' SDKs do."""

    def may_retry(self):
        return self.opening is not None


@asynccontextmanager
async def model_api():
    service = Counting()
    async with embedded_server(service) as url:
        yield service, {"target_url": f"{url}/v1", "profile": ("openai-chat",), "input": QUESTION}


@pytest.mark.parametrize(
    ("field", "body"),
    [("header.location", "{}"), ("header.x-chat", "{}"), ("body.id", '{id: "{unique}"}')],
)
async def test_a_stream_is_resumed_wherever_its_name_is_given(tmp_path, field, body):
    profile = chat_profile(tmp_path, field=field, body=body)
    cut = scenario(tmp_path, "faults: ['cut:event=1']")
    result = await gate(client="reference", profile=(profile,), scenario=cut)
    assert outcomes(result) == {"chat/stream/control": "passed", "chat/stream/own": "passed"}
    assert [case.delivered for case in result.cases] == [True, True]


async def test_a_scenario_can_write_out_a_stream_of_the_profile_that_it_names(tmp_path):
    words = ", ".join(f"{{event: word, data: {{n: {number}}}}}" for number in range(7))
    written = f"stream: [{words}, {{event: done, data: {{}}}}]\nfaults: ['cut:event=6']"
    options = {"client": "reference", "profile": (chat_profile(tmp_path),)}
    result = await gate(scenario=scenario(tmp_path, f"profiles: [chat]\n{written}"), **options)
    # The profile's own example is too short for this fault to fire.
    assert outcomes(result)["chat/stream/own"] == "passed"


async def test_a_sweep_cuts_the_profiles_own_sample(tmp_path):
    options = {"client": "reference", "profile": (chat_profile(tmp_path),), "sweep": True}
    result = await gate("sweep[fin]", **options)
    [swept] = result.details["sweeps"]
    assert result.verdict == "pass"
    assert '"two"' in swept["text"]
    assert len(result.cases) == len(swept["text"])


@pytest.mark.parametrize("name", ["openai-chat", "langgraph-runs", "sse"])
def test_a_users_profile_takes_the_place_of_a_built_in_one(tmp_path, name):
    profiles, _ = profiles_of(Settings(profile=(chat_profile(tmp_path, name),)))
    [profile] = [profile for profile in profiles if profile.name == name]
    assert profile.surfaces[0].description.request.path == "/chat"


@pytest.mark.parametrize("name", ["chat", "sse"])
async def test_a_real_pair_needs_no_sample_and_takes_a_profile_of_any_name(tmp_path, name):
    profile = tmp_path / "profile.yaml"
    profile.write_text((EXAMPLE / "profile.yaml").read_text().replace("my-chat", name))
    async with backend({"range(1, 41)": "range(1, 11)"}) as url:
        options = {"profile": (str(profile),), "header": OPTIONS["header"], "target_url": url}
        result = await gate("resume-after-cut", client="reference", **options)
    assert (result.verdict, result.counts.passed) == ("pass", 1)


async def test_a_client_is_gated_on_a_real_server_within_the_budget():
    async with model_api() as (service, options):
        result = await gate(
            "resume-after-cut or framing", client="reference", max_runs=4, **options
        )
    assert (result.verdict, ids(result)) == ("pass", [])
    assert 0 < service.runs == result.counts.runs <= 4
    assert (
        f"{result.counts.skipped} skipped cases: raise --max-runs, which is 4" in result.not_covered
    )


@pytest.mark.parametrize(
    ("max_runs", "runs", "outcome"), [(1, 1, "inconclusive"), (9, 2, "passed")]
)
async def test_a_clients_own_retry_counts_as_a_run(tmp_path, max_runs, runs, outcome):
    lost_answer = scenario(tmp_path, "calls: [stream]\nfaults: ['cut:at=headers']")
    async with model_api() as (service, options):
        result = await gate(
            "stream/own", follower=AsksAgain, scenario=lost_answer, max_runs=max_runs, **options
        )
    assert service.runs == result.counts.runs == runs
    assert outcomes(result) == {"openai-chat/stream/own": outcome}


async def test_a_request_that_a_fault_answers_costs_no_run(tmp_path):
    busy = scenario(tmp_path, "calls: [stream]\nfaults: ['status:code=429']")
    async with model_api() as (service, options):
        result = await gate("stream/own", client="reference", scenario=busy, max_runs=1, **options)
    assert (service.runs, outcomes(result)) == (1, {"openai-chat/stream/own": "passed"})


@pytest.mark.parametrize(
    ("path", "last_words"),
    [
        ("/v1/chat/completions", "[DONE]"),
        ("/v1/responses", "response.completed"),
        ("/v1/messages", "message_stop"),
    ],
)
async def test_the_embedded_server_answers_at_a_providers_usual_path(path, last_words):
    unmatched = []
    async with (
        embedded_server(on_unmatched=unmatched.append) as url,
        aiohttp.ClientSession(url) as session,
    ):
        async with session.post(path, json={"stream": True}) as response:
            assert last_words in await response.text()
        async with session.post(path, json={"stream": False}) as response:
            assert response.status == 404
    assert unmatched == [f"POST {path}"]


def test_a_proxy_with_no_upstream_serves_each_profile_at_its_url(stream_proxy, tmp_path, capsys):
    proxy = stream_proxy(profile=chat_profile(tmp_path))
    assert proxy.urls["openai-chat"] == f"{proxy.url}/v1"
    assert proxy.urls["openai-chat"] in capsys.readouterr().out
    assert "event: done" in post(proxy.urls["chat"] + "/chat")
    assert proxy.verdict().verdict == "pass"


def test_a_proxy_that_saw_no_stream_shows_the_requests_that_it_did_see(stream_proxy):
    proxy = stream_proxy()
    with pytest.raises(HTTPError, match="404") as refusal:
        post(f"{proxy.url}/v1/embeddings?key=private")
    refusal.value.close()
    outcome = proxy.verdict()
    assert outcome.verdict == "inconclusive"
    assert "match no profile: POST /v1/embeddings (HTTP 404)." in " ".join(str(outcome).split())


async def test_a_client_that_drops_the_path_of_its_url_does_not_pass(tmp_path):
    driver = tmp_path / "driver.py"
    driver.write_text(PATH_DROPPING_DRIVER)
    result = await gate("control", client_cmd=f"{sys.executable} {driver}")
    assert result.verdict == "inconclusive"
    assert set(outcomes(result).values()) == {"inconclusive"}
