import asyncio
from threading import Thread

import pytest
from chat import ask
from server import make_server

from stream_harness import ChaosProxy


@pytest.fixture(scope="module")
def server_url():
    with make_server() as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_answer_survives_a_cut(stream_proxy, server_url):
    proxy = stream_proxy(server_url)
    proxy.arm("cut:event=3,at=data")
    text = ask(proxy.url)
    proxy.assert_conforms(text=text)


@pytest.mark.asyncio
async def test_the_answer_survives_a_refusal(stream_proxy, server_url):
    proxy = stream_proxy(server_url, faults=["cut:event=2", "status:code=503,reconnect=true"])
    proxy.assert_conforms(text=await asyncio.to_thread(ask, proxy.url))


def test_with_no_fixture(server_url):
    with ChaosProxy(server_url, faults=["cut:event=3,how=rst"]) as proxy:
        proxy.assert_conforms(text=ask(proxy.url))
