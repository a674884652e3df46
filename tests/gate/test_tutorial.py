"""The output that the tutorial and the other job pages show is what the harness prints."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Thread

import pytest

from stream_harness import ChaosProxy

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs/examples"
TUTORIAL = "docs/tutorial.md"
MY_CHAT = """
import json
from urllib.request import urlopen

def stream(url, body):
    for line in urlopen(url + "/chats", json.dumps(body).encode()):
        if line.startswith(b"data:"):
            yield json.loads(line[5:])
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def assert_shows(printed, shown):
    """In a page, … stands for any part of a line or, by itself, for any lines."""
    lines = (
        r"(.*\n)*?" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + r"\n"
        for line in shown.splitlines()
    )
    assert re.search("".join(lines), printed + "\n"), (
        f"the page shows:\n{shown}\nbut got:\n{printed}"
    )


def shell(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )


@pytest.fixture(scope="module")
def gates(tmp_path_factory):
    """The tutorial's command: as it is, after the fix, and with the finding known."""
    command = blocks(TUTORIAL, "sh")[1].strip()
    commands = {"red": command, "green": command, "known": f"{command} --known known.yaml"}
    folders = {name: tmp_path_factory.mktemp(name) for name in commands}
    for folder in folders.values():
        shutil.copytree(EXAMPLES / "tutorial", folder, dirs_exist_ok=True)
    (folders["known"] / "known.yaml").write_text(blocks("docs/release-gate.md", "yaml")[0])
    wrong, right = (line[1:] for line in blocks(TUTORIAL, "diff")[0].splitlines())
    app = folders["green"] / "app.py"
    app.write_text(app.read_text().replace(wrong, right))
    with ThreadPoolExecutor() as pool:
        done = pool.map(shell, commands.values(), folders.values())
        return dict(zip(commands, done, strict=True))


def test_the_tutorial_goes_from_red_to_green(gates):
    assert blocks(TUTORIAL, "yaml") == [(EXAMPLES / "tutorial/chat.yaml").read_text()]
    red, green = blocks(TUTORIAL, "text")
    assert_shows(gates["red"].stdout, red)
    assert_shows(gates["green"].stdout, green)
    assert (gates["red"].returncode, gates["green"].returncode) == (1, 0)


def test_the_readme_shows_the_tutorials_finding(gates):
    command, shown = blocks("README.md", "console")[0].split("\n", 1)
    assert command == f"$ {blocks(TUTORIAL, 'sh')[1].strip()}"
    assert_shows(gates["red"].stdout, shown)


def test_a_known_finding_passes(gates):
    assert_shows(gates["known"].stdout, blocks("docs/release-gate.md", "text")[0])
    assert gates["known"].returncode == 0


@pytest.mark.parametrize(
    ("page", "trace"),
    [
        ("investigate-an-incident", "run-stream-repeated"),
        ("gate-a-server", "events-lost-during-run"),
    ],
)
def test_a_real_servers_finding(page, trace):
    done = shell(f"stream-harness check fixtures/defects/langgraph-api-0.16.7/{trace}.jsonl", ROOT)
    assert_shows(done.stdout, blocks(f"docs/{page}.md", "text")[0])


def test_the_driver_for_a_protocol_of_your_own(tmp_path):
    (tmp_path / "driver.py").write_text(blocks("docs/gate-a-client.md", "python")[0])
    (tmp_path / "my-chat.yaml").write_text(blocks("docs/profiles.md", "yaml")[0], "utf-8")
    (tmp_path / "my_chat.py").write_text(MY_CHAT)
    command = "stream-harness run --client-cmd 'python driver.py' --profile my-chat.yaml -k control"
    assert shell(command, tmp_path).returncode == 0


@pytest.mark.peers
def test_a_real_clients_finding(tmp_path):
    python = ROOT / ".peers/langgraph-sdk-0.4.17/bin/python"
    case = "runs.stream/async/resume-after-cut[blank-eof]"
    command = f"stream-harness run --client langgraph-py --client-python '{python}' -k '{case}'"
    assert_shows(shell(command, tmp_path).stdout, blocks("docs/gate-a-client.md", "text")[0])


def test_an_application_that_forgets_its_cursor(tmp_path):
    source = (EXAMPLES / "chat.py").read_text()
    (tmp_path / "chat.py").write_text(source.replace('"Last-Event-ID"', '"Forgotten"'))
    ask = runpy.run_path(tmp_path / "chat.py")["ask"]
    with runpy.run_path(EXAMPLES / "server.py")["make_server"]() as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        proxy = ChaosProxy(url, faults=["cut:event=3,at=data"], out=tmp_path)
        with proxy, pytest.raises(AssertionError) as failure:
            proxy.assert_conforms(text=ask(proxy.url))
        server.shutdown()
    assert_shows(str(failure.value), blocks("docs/test-an-application.md", "text")[0])
