"""Fixtures for the user's own tests. pytest imports this at every start, so it stays light."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from stream_harness.api.chaos import ChaosProxy


@pytest.fixture
def stream_proxy() -> Iterator[Callable[..., ChaosProxy]]:
    """Starts a fault proxy for this test, sync or async: `stream_proxy(url, faults=[...])`.

    With no URL, it stands in front of the embedded server.
    """
    from stream_harness.api.chaos import ChaosProxy

    with ExitStack() as proxies:

        def start(upstream: str | None = None, **options: Any) -> ChaosProxy:
            proxy = proxies.enter_context(ChaosProxy(upstream, **options))
            # pytest shows these beside a test that fails.
            for profile, url in proxy.urls.items():
                print(f"stream_proxy serves {profile} at {url}")
            return proxy

        yield start
