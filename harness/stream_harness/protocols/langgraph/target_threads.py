"""The threads that we make on a LangGraph server, and remove again."""

import asyncio
from contextlib import suppress
from time import monotonic
from uuid import uuid4

from stream_harness.engine.target import Target
from stream_harness.model.errors import TargetError
from stream_harness.peers.json_api import Refused
from stream_harness.protocols.langgraph.api import LangGraphApi
from stream_harness.protocols.langgraph.embedded.threads import EmbeddedThreads

DEFAULT_INPUT = {"messages": [{"role": "user", "content": "Say hello."}]}
UNFINISHED = ("pending", "running")
_CLEAN_UP_SECONDS = 60
_DELETED_AT_ONCE = 8


class TargetThreads:
    """Get it with `target.shared(TargetThreads)`."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.api = LangGraphApi(target.api.endpoint)
        self._ours: set[str] = set()
        target.at_exit(self._delete_all)

    async def create(self) -> str:
        thread = str(uuid4())
        if self.target.embedded:
            return self.target.embedded.shared(EmbeddedThreads).thread(thread).id
        # Noted first, so that it is deleted even if we are stopped before the answer.
        self._ours.add(thread)
        body = {"thread_id": thread, "metadata": {"created_by": "stream-harness"}}
        await self.api.call("POST", "/threads", body)
        return thread

    async def delete(self, thread: str) -> None:
        if self.target.embedded:
            self.target.embedded.shared(EmbeddedThreads).delete(thread)
        elif thread in self._ours:
            with suppress(TargetError):
                await self._cancel_runs(thread)
            try:
                await self.api.call("DELETE", f"/threads/{thread}")
            except TargetError as error:
                if not (isinstance(error, Refused) and error.status == 404):
                    return
            self._ours.discard(thread)

    async def _cancel_runs(self, thread: str) -> None:
        for run in await self.api.runs(thread):
            if run.get("status") in UNFINISHED:
                await self.api.call("POST", f"/threads/{thread}/runs/{run.get('run_id')}/cancel")

    async def _delete_all(self) -> None:
        threads = list(self._ours)
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLEAN_UP_SECONDS):
                for at in range(0, len(threads), _DELETED_AT_ONCE):
                    await asyncio.gather(*map(self.delete, threads[at : at + _DELETED_AT_ONCE]))
        self.target.leftovers += [f"thread {thread}" for thread in sorted(self._ours)]

    async def until_run_is_over(self, thread: str) -> None:
        began = monotonic()
        while (waited := monotonic() - began) < self.target.settings.run_timeout:
            runs = await self.api.runs(thread)
            if runs and not any(run.get("status") in UNFINISHED for run in runs):
                return
            await asyncio.sleep(min(2, 0.1 + waited / 10))
        raise TargetError(f"a run took over {waited:.0f} s; raise --run-timeout if that is normal")
