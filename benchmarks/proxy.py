"""The recording proxy beside mitmdump and nginx, and the start of each."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import uvloop

from benchmarks.load import Load, apply, origin
from benchmarks.measure import (
    HARNESS,
    PEERS,
    SCRIPTS,
    TOP,
    Command,
    Figures,
    Row,
    cpu_seconds,
    free_ports,
    listening,
    medians,
    megabytes,
    run,
)

_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 8192; }
http {
  access_log off; client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {
    listen 127.0.0.1:%d backlog=4096;
    location / {
      proxy_pass %s; proxy_http_version 1.1; proxy_buffering off;
      proxy_buffer_size 64k; proxy_buffers 4 64k;
    }
  }
}
"""
# Aimed past the last event, so that every event is parsed and looked at.
_ARMED = ["--fault", "cut:event=99999999,times=forever"]


def _command(name: str, upstream: str, port: int, folder: Path, harness: Command) -> Command:
    if name == "nginx":
        (folder / "nginx.conf").write_text(_NGINX % (port, upstream))
        return ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    if name == "mitmdump":
        mode = ["--mode", f"reverse:{upstream}@127.0.0.1:{port}", "--set", f"confdir={folder}"]
        return [PEERS / "mitm/bin/mitmdump", "-q", *mode, "-s", SCRIPTS / "mitm_streaming.py"]
    options = ["--upstream", upstream, "--listen", f"127.0.0.1:{port}", "--record", "trace.jsonl"]
    return [*harness, "proxy", *options, *(_ARMED if name == "armed" else [])]


@contextmanager
def relay(
    name: str, upstream: str, folder: Path, harness: Command = HARNESS
) -> Iterator[tuple[int, int]]:
    [port] = free_ports(1)
    with listening(_command(name, upstream, port, folder, harness), port, folder) as process:
        yield port, process.pid


def trial(
    name: str, upstream: str, folder: Path, load: Load, harness: Command = HARNESS
) -> Figures:
    if name == "direct":
        return {"delay": median(uvloop.run(apply(int(upstream.rpartition(":")[2]), load)))}
    with relay(name, upstream, folder, harness) as (port, pid):
        uvloop.run(apply(port, Load(1, 10)))
        before = cpu_seconds(pid)
        delays = uvloop.run(apply(port, load))
        # The last of the trace is written a moment later, and that is part of the cost.
        time.sleep(0.3)
        cpu = (cpu_seconds(pid) - before) * 1e6
        costs = {"event": cpu / len(delays), "stream": cpu / load.streams}
        return costs | {"delay": median(delays), "mb": megabytes(pid)}


def relaying(folder: Path, rounds: int) -> Iterator[Row]:
    with origin(folder) as upstream:

        def measure(load: Load, *others: str) -> list[Figures]:
            names = ("ours", "mitmdump", *others)
            trials = {name: partial(trial, name, upstream, folder, load) for name in names}
            return list(medians(trials, rounds).values())

        def row(work: str, key: str, ours: Figures, mitm: Figures, limit: float) -> Row:
            return Row(work, "MB" if key == "mb" else "µs", ours[key], "mitmdump", mitm[key], limit)

        ours, mitm, armed = measure(Load(1, 50_000), "armed")
        yield row("One chunk an event: CPU an event", "event", ours, mitm, 0.1)
        yield row("The same, with a fault armed", "event", armed, mitm, 0.2)
        ours, mitm, nginx = measure(Load(1000, 100, pause=0.1, at_once=1000, ramp=1), "nginx")
        yield row("1,000 streams at 10 events a second: CPU an event", "event", ours, mitm, 0.2)
        yield Row("The same", "µs", ours["event"], "nginx", nginx["event"], 1.7)
        yield row("The same: memory", "mb", ours, mitm, 0.5)
        ours, mitm = measure(Load(1, 400_000, batch=200))
        yield row("Bulk, 200 events a write: CPU an event", "event", ours, mitm, 1)
        ours, mitm = measure(Load(1000, 5, at_once=10))
        yield row("Short connections, 10 at once: CPU each", "stream", ours, mitm, 0.1)
        ours, mitm, direct = measure(Load(1, 500, pause=0.002), "direct")
        ours, mitm = ({"delay": one["delay"] - direct["delay"]} for one in (ours, mitm))
        yield row("Latency added to a paced stream, median", "delay", ours, mitm, 0.5)


def starting(folder: Path, rounds: int) -> Iterator[Row]:
    def listen(name: str) -> Figures:
        began = time.monotonic()
        with relay(name, upstream, folder):
            return {"wall": time.monotonic() - began}

    small = TOP / "fixtures/golden/agent.jsonl"
    trials = {
        "mitmdump": partial(listen, "mitmdump"),
        "`proxy`, until it listens": partial(listen, "ours"),
        "`--help`": partial(run, [*HARNESS, "--help"], folder),
        "`check` on a small file": partial(run, [*HARNESS, "check", small], folder),
    }
    with origin(folder) as upstream:
        # The first round compiles modules and makes mitmdump's certificates.
        medians(trials, 1)
        times = {name: one["wall"] * 1000 for name, one in medians(trials, 3 * rounds).items()}
    mitm = times.pop("mitmdump")
    for name, ours in times.items():
        yield Row(f"Start of {name}", "ms", ours, "mitmdump", mitm, 0.2)
