import asyncio

import pytest
import uvloop

from proxy.rig import DEADLINE
from stream_harness.proxy import exchange, sender


def pytest_asyncio_loop_factories(config, item):
    return {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}


@pytest.fixture(autouse=True, scope="module")
def patient_proxy():
    """A machine that pauses must not expire a kept-alive socket, or the wait for a close frame."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exchange, "_MAX_SPARE_SECONDS", DEADLINE)
        patch.setattr(sender, "_GOODBYE_SECONDS", DEADLINE)
        yield
