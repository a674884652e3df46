"""The drivers that docs/drivers.md shows, around a made-up library, where no harness is."""

import asyncio
import re
import sys
from pathlib import Path

import pytest
from aiohttp import web

from drivers.driving import DEADLINE, forever, run_case, serving, stream
from stream_harness.model.errors import DriverError
from stream_harness.peers.drivers.process import ProcessDriver

PAGE = (Path(__file__).parents[2] / "docs/drivers.md").read_text()
# Each library asks again an hour after a refusal, and tells its hook.
PYTHON_LIBRARY = """
import time, types, urllib.error, urllib.request

def events(url, headers, on_error):
    print("noise")
    while True:
        try:
            lines = urllib.request.urlopen(url)
            break
        except urllib.error.HTTPError as error:
            on_error(error)
            time.sleep(3600)
    for line in lines:
        if line.startswith(b"data: "):
            data = line[6:].decode("ascii").strip()
            yield types.SimpleNamespace(name="message", data=data, id="")
"""
NODE_LIBRARY = """
export async function* events(url, { signal, onError }) {
  console.log("noise");
  let response;
  while (!(response = await fetch(url, { signal })).ok) {
    onError(new Error(`HTTP ${response.status}`));
    await new Promise((resolve) => setTimeout(resolve, 3_600_000));
  }
  for (const [, data] of (await response.text()).matchAll(/data: (.*)/g)) {
    if (/[^ -~]/.test(data)) throw new Error("not ascii");
    yield { name: "message", data, id: "" };
  }
}
"""


def example(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def python_project(version):
    files = {
        "driver.py": example("python"),
        "acme_feed.py": PYTHON_LIBRARY,
        f"acme_feed-{version}.dist-info/METADATA": f"Name: acme-feed\nVersion: {version}\n",
    }
    # -S leaves out site-packages, and so the harness.
    return files, [sys.executable, "-S", "driver.py"]


def node_project(version):
    manifest = f'{{"name": "acme-feed", "version": "{version}", "exports": "./index.mjs"}}'
    files = {
        "driver.mjs": example("js"),
        "node_modules/acme-feed/index.mjs": NODE_LIBRARY,
        "node_modules/acme-feed/package.json": manifest,
    }
    return files, ["node", "driver.mjs"]


@pytest.fixture(params=[python_project, pytest.param(node_project, marks=pytest.mark.peers)])
def driver_of(request, tmp_path):
    def write(version):
        files, command = request.param(version)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return ProcessDriver(command, tmp_path)

    return write


async def test_the_example_gets_short_sleeps_hooks_and_pings(driver_of):
    answers = iter([None, "data: a\n\ndata: b\n\ndata: é\n\n"])

    async def handler(request):
        body = next(answers)
        return await stream(request, body) if body else web.Response(status=503)

    async with serving(handler) as url, driver_of("2.10.0") as driver:
        hello = driver.hello
        case = await run_case(driver, url=url, variant=hello.calls[0].variant, speed=36000)
        await driver.ping()
    assert (hello.name, hello.version, hello.answers_pings) == ("acme-feed", "2.10.0", True)
    assert case.waits == [3600]
    assert ["503" in message for what, _, message in case.reports if what == "hook"] == [True]
    assert [item["data"] for item in case.items("events")] == ["a", "b"]
    assert case.outcome.startswith("error: ")
    assert "ascii" in case.outcome


async def test_a_release_that_is_too_old_is_named(driver_of):
    expected = r"acme-feed 2\.2\.9 is too old: this driver needs 2\.3 or later"
    with pytest.raises(DriverError, match=expected) as raised:
        async with driver_of("2.2.9"):
            pass
    assert "install" not in str(raised.value)


@pytest.mark.peers
async def test_the_signal_leaves_a_leaked_connection_open_until_the_harness_has_seen_it(tmp_path):
    files, command = node_project("2.3.0")
    # It stops at the first event, and never cancels the response.
    files["node_modules/acme-feed/index.mjs"] = """
    const kept = [];
    export async function* events(url, { signal }) {
      kept.push((await fetch(url, { signal })).body.getReader());
      await kept.at(-1).read();
    }
    """
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    hung_up = asyncio.Event()

    async def handler(request):
        await stream(request, "data: a\n\n")
        try:
            await forever()
        finally:
            hung_up.set()

    async with serving(handler) as url, ProcessDriver(command, tmp_path) as driver:
        assert (await run_case(driver, url=url)).outcome == "end"
        for _ in range(40):
            await driver.ping()
        assert not hung_up.is_set()
        for _ in range(21):
            await driver.ping()
        await asyncio.wait_for(hung_up.wait(), DEADLINE)
