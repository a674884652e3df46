"""Gateways, deploys, the search for limits and JSON Lines, by each way in and on large inputs."""

import json
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import SCRIPTS, TOP, Figures, Row, growth
from benchmarks.shapes import chat_events, ollama_events
from benchmarks.ways import Options, each_way, gate

sys.path.append(str(TOP / "fixtures"))
import deployed
from real_gateways import nginx

_BACKEND = {
    "target_cmd": shlex.join([sys.executable, str(SCRIPTS / "long_answers.py")]) + " {port}",
    "profile": str(TOP / "docs/examples/backend/profile.yaml"),
    "header": "Authorization: Bearer alices-token",
}


def _long_answer(folder: Path, profile: str, events: list[str], **more: object) -> Options:
    stream = [{"event": "message", "data": json.loads(event)} for event in events]
    if profile == "openai-chat":
        stream.append({"event": "message", "text": "[DONE]"})
    scenario = {"profiles": [profile], "stream": stream, **more}
    (folder / "long.yaml").write_text(json.dumps(scenario))
    return {"profile": profile, "scenario": "long.yaml"}


def gateways(folder: Path, rounds: int) -> Iterator[Row]:
    with nginx() as gateway:

        def through_nginx(size: int) -> Figures:
            options = _long_answer(folder, "openai-chat", chat_events(size), needs=["gateway"])
            return gate(gateway | options, folder)

        yield from each_way("nginx's gate", gateway | {"profile": "openai-chat"}, folder, rounds)
        yield from growth("An answer of 20,000 events through nginx", through_nginx, 20_000)


def deploys(folder: Path, rounds: int) -> Iterator[Row]:
    def restarted(size: int) -> Figures:
        options = {"deploy": True, "k": "deploy/pause", "input": json.dumps({"prompt": str(size)})}
        return gate(_BACKEND | options, folder)

    with deployed.example() as options:
        yield from each_way("The deploys of the example on Redis", options, folder, rounds)
    yield from growth("A pause under an answer of 20,000 events", restarted, 20_000)


def clients(folder: Path, rounds: int) -> Iterator[Row]:
    def to_a_client(size: int) -> Figures:
        options = _long_answer(folder, "ollama", ollama_events(size))
        return gate({"client": "reference", **options}, folder)

    limits = {"client": "reference", "k": "limit["}
    yield from each_way("The reference client's limits", limits, folder, rounds)
    ollama = {"client": "reference", "profile": "ollama"}
    yield from each_way("A client's gate in JSON Lines", ollama, folder, rounds)
    yield from growth("An answer of 20,000 JSON Lines to a client", to_a_client, 20_000)
