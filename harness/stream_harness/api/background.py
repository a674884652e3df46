"""An event loop on a thread of its own, so that blocking code can use what runs on it."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")


class Background:
    """What is entered in `exits` is left, on the loop, by `close`."""

    def __init__(self) -> None:
        self.exits = AsyncExitStack()
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="stream-harness", daemon=True)
        self._thread.start()

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def call(self, step: Callable[[], T]) -> T:
        async def take() -> T:
            return step()

        return self.wait(take())

    def close(self) -> None:
        try:
            self.wait(self.exits.aclose())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
