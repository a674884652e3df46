"""A JavaScript client that retries until a timer stops it has a limit."""

import shlex

import pytest

from gates import gate, ids, together

pytestmark = pytest.mark.peers

CLIENT = """
const MINUTE = 60_000;
const sleep = (delay) => new Promise((resolve) => setTimeout(resolve, delay));

async function retry(attempt, signal) {
  for (;;) {
    signal.throwIfAborted();
    if (await attempt().catch(() => false)) return;
    await sleep(10_000);
  }
}

export function timer(attempt) {
  const controller = new AbortController();
  setTimeout(() => controller.abort(new Error("too late")), MINUTE);
  return retry(attempt, controller.signal);
}

export const signal = (attempt) => retry(attempt, AbortSignal.timeout(MINUTE));

export const unbounded = (attempt) => retry(attempt, new AbortController().signal);
"""
DRIVER = r"""
const { load, offer, serve } = await import(process.env.STREAM_HARNESS_NODE_RUNTIME);
const client = await load(import.meta.resolve("retrying"));

async function application(running) {
  const headers = {};

  async function attempt() {
    const response = await fetch(running.args.url, { headers });
    let text = "";
    for await (const piece of response.body.pipeThrough(new TextDecoderStream())) {
      const blocks = (text + piece).split("\n\n");
      text = blocks.pop();
      for (const block of blocks) {
        const lines = block.split("\n").map((line) => line.match(/^(\w+): (.*)/s).slice(1));
        const fields = Object.fromEntries(lines);
        headers["Last-Event-ID"] = fields.id;
        await running.item("events", fields);
        if (fields.event === running.args.stop_at) return true;
      }
    }
  }

  await client[process.argv[2]](attempt).catch((error) => running.error(error));
}

await serve(application, [offer("sse", "sse", ["reconnect"])]);
"""
MANIFEST = '{"name": "retrying", "version": "1.0.0", "main": "index.mjs"}'


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    package = folder / "node_modules/retrying"
    package.mkdir(parents=True)
    (package / "package.json").write_text(MANIFEST)
    (package / "index.mjs").write_text(CLIENT)
    (folder / "driver.mjs").write_text(DRIVER)
    command = shlex.join(["node", str(folder / "driver.mjs")])
    return together(
        {
            way: gate("backoff-under-errors[503]", client_cmd=f"{command} {way}")
            for way in ("timer", "signal", "unbounded")
        }
    )


@pytest.mark.parametrize("way", ["timer", "signal"])
def test_a_timer_around_the_retries_is_a_limit(results, way):
    assert ids(results[way]) == []
    assert results[way].evidence["sse"]["retry-limit"] == 1


def test_the_same_client_with_no_timer_has_none(results):
    assert ids(results["unbounded"]) == ["retry-limit/sse/sse/endless-when-refused"]
