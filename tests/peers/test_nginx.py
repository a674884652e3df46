"""`path` on Debian's nginx."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from live.live_kit import harness, result_in, serving
from ports import free_port
from real_gateways import NGINX_FOR_STREAMS as RIGHT
from real_gateways import nginx

pytestmark = pytest.mark.peers

GZIP = "gzip on; gzip_types text/event-stream;"
CONFIGURATIONS = {
    "right": (RIGHT, []),
    "right-with-gzip": (RIGHT + GZIP, []),
    "buffering": ("proxy_http_version 1.0; proxy_buffering on;", ["buffered"]),
    "gzip": ("proxy_http_version 1.1;" + GZIP, ["compressed-and-held"]),
    "timeout": (RIGHT + "proxy_read_timeout 1s;", ["idle-closed"]),
    "http-1.0": ("proxy_http_version 1.0; proxy_buffering off;", []),
}


def examine(folder, mode, name, origin):
    folder.mkdir()
    ours, stream = f"127.0.0.1:{free_port()}", "/slow/idle"
    behind, named, *options = {
        "two-urls": (origin, origin),
        "play-origin": (f"http://{ours}", f"http://{ours}", "--play-origin"),
        "listen": (f"http://{ours}", origin, "--listen", ours),
    }[mode]
    with nginx(CONFIGURATIONS[name][0], behind.removeprefix("http://")) as proxy:
        public = proxy["gateway_url"]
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
