"""Draws from Hypothesis in a process of its own.

Importing it and drawing take seconds of CPU, in which our loop could not answer any client.
"""

import asyncio
import pickle
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from itertools import count
from typing import Any, Self

from stream_harness.model.errors import HarnessError

_LENGTH_BYTES = 8


class Drawer:
    async def __aenter__(self) -> Self:
        pipe = asyncio.subprocess.PIPE
        # In a session of its own, it does not hear a Ctrl-C. It ends when its stdin does.
        self._process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, start_new_session=True
        )
        return self

    async def __aexit__(self, *exception: object) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.communicate()

    async def draws(self, strategy: Callable[[], Any], seed: object) -> AsyncIterator[Any]:
        """The series that `drawing.draws` gives. `strategy` makes one, and can be pickled.

        Only one series may be awaited at a time.
        """
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        for number in count():
            requests.write(pickle.dumps((strategy, seed, number)))
            try:
                length = int.from_bytes(await answers.readexactly(_LENGTH_BYTES))
                batch = pickle.loads(await answers.readexactly(length))
            except asyncio.IncompleteReadError:
                raise HarnessError("the process that generates cases has ended") from None
            for value in batch:
                yield value


def _serve() -> None:
    from stream_harness.engine.search.drawing import draw_batch

    with suppress(EOFError, BrokenPipeError):
        while True:
            strategy, seed, number = pickle.load(sys.stdin.buffer)
            answer = pickle.dumps(draw_batch(strategy(), seed, number))
            sys.stdout.buffer.write(len(answer).to_bytes(_LENGTH_BYTES) + answer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
