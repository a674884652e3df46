"""`path` on Debian's nginx."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from live.live_kit import await_port, harness, result_in, serving
from ports import free_port

pytestmark = pytest.mark.peers

RIGHT = "proxy_http_version 1.1; proxy_buffering off;"
GZIP = "gzip on; gzip_types text/event-stream;"
CONFIGURATIONS = {
    "right": (RIGHT, []),
    "right-with-gzip": (RIGHT + GZIP, []),
    "buffering": ("proxy_http_version 1.0; proxy_buffering on;", ["buffered"]),
    "gzip": ("proxy_http_version 1.1;" + GZIP, ["compressed-and-held"]),
    "timeout": (RIGHT + "proxy_read_timeout 1s;", ["idle-closed"]),
    "http-1.0": ("proxy_http_version 1.0; proxy_buffering off;", []),
}
FILE = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {origin}; {directives} }} }}
}}
"""


@contextmanager
def nginx(folder, origin, directives):
    port = free_port()
    (folder / "nginx.conf").write_text(FILE.format(port=port, origin=origin, directives=directives))
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as server:
        try:
            await_port(port)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def examine(folder, mode, name, origin):
    folder.mkdir()
    ours, stream = f"127.0.0.1:{free_port()}", "/slow/idle"
    behind, named, *options = {
        "two-urls": (origin, origin),
        "play-origin": (f"http://{ours}", f"http://{ours}", "--play-origin"),
        "listen": (f"http://{ours}", origin, "--listen", ours),
    }[mode]
    with nginx(folder, behind, CONFIGURATIONS[name][0]) as public:
        options += ["--seconds", "4", "--json", "result.json"]
        done = harness(folder, "path", public + stream, named + stream, *options)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.returncode, result_in(folder)


@pytest.mark.parametrize("mode", ["two-urls", "play-origin", "listen"])
def test_each_misconfiguration_is_named_and_a_right_one_passes(tmp_path, mode):
    with serving() as origin, ThreadPoolExecutor(3) as pool:
        runs = pool.map(lambda name: examine(tmp_path / name, mode, name, origin), CONFIGURATIONS)
        results = dict(zip(CONFIGURATIONS, runs, strict=True))
    for name, (status, result) in results.items():
        directives, wanted = CONFIGURATIONS[name]
        hides_cuts = "1.0" in directives and mode != "two-urls"
        wanted = [
            f"timely/sse/path/{one}" for one in wanted + ["cut-became-clean-end"] * hides_cuts
        ]
        found = [(one["id"], one["blame"]) for one in result["findings"]]
        assert (found, status) == ([(id, "path") for id in wanted], int(bool(wanted))), name
    assert len(results["right"][1]["not_covered"]) == (2 if mode == "two-urls" else 0)
