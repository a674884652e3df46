"""The gate of a gateway on nginx, Vite's proxy and LiteLLM."""

from contextlib import ExitStack

import pytest

from gates import gate, ids, together
from real_gateways import NGINX_FOR_STREAMS, litellm, litellm_options, nginx, vite

pytestmark = pytest.mark.peers

GZIP = "gzip on; gzip_types text/event-stream;"
CUTS = "control or provider-breaks[event_5-"
NGINX = {
    "right": (NGINX_FOR_STREAMS, None, []),
    "with a timeout": (NGINX_FOR_STREAMS + "proxy_read_timeout 1s;", "stall or leaves", []),
    "buffering": ("proxy_buffering on; proxy_http_version 1.0;", "steady", ["held-back"]),
    "gzip": ("proxy_http_version 1.1;" + GZIP, "steady", ["held-back@gzip"]),
    "HTTP/1.0": ("proxy_http_version 1.0; proxy_buffering off;", CUTS, ["quiet-end-after-cut"]),
}
VITE = {
    "vite-4.3.9": ["hang-after-cut", "kept-while-flowing"],
    "vite-4.4.0": ["hang-after-cut"],
    "vite-8.4.6": ["hang-after-cut"],
}


def symptoms(result):
    assert not result.inconclusive
    return [id.rpartition("/")[2] for id in ids(result)]


def test_nginx_passes_when_it_is_set_up_for_streams_and_each_mistake_is_named():
    with ExitStack() as stack:
        results = together(
            {
                name: gate(
                    cases, profile=("openai-chat",), **stack.enter_context(nginx(directives))
                )
                for name, (directives, cases, _) in NGINX.items()
            }
        )
    found = {name: symptoms(result) for name, result in results.items()}
    assert found == {name: wanted for name, (*_, wanted) in NGINX.items()}
    assert results["right"].verdict == "pass" and results["right"].counts.passed >= 200


def test_vite_hangs_at_a_cut_and_kept_its_provider_until_4_4():
    cases = f"{CUTS} or reader-leaves and not silence"
    with ExitStack() as stack:
        results = together(
            {
                release: gate(cases, profile=("sse",), **stack.enter_context(vite(release)))
                for release in VITE
            }
        )
    assert {release: symptoms(result) for release, result in results.items()} == VITE


def test_litellm_makes_up_a_success_and_puts_reasoning_in_a_text_block():
    cases = f"{CUTS} or whole-answers and latency or side-by-side"
    made_up = ["made-up-success-after-cut", "made-up-success-after-early-end"]
    wanted = {
        ("openai-chat", "openai-chat"): made_up,
        ("openai-chat", "anthropic"): made_up,
        ("anthropic", "openai-chat"): ["wrong-delta", *made_up],
        ("anthropic", "anthropic"): ["quiet-end-after-cut"],
    }
    found = {}
    with litellm("litellm-1.87.0") as gateway:
        for pair in wanted:
            [result] = together({pair: gate(cases, **gateway | litellm_options(*pair))}).values()
            found[pair] = symptoms(result)
    assert found == wanted
