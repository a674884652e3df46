"""The embedded server with no replay, so that a resume after the run is answered with silence."""

import asyncio
import sys

from stream_harness.peers.embedded.server import embedded_server
from stream_harness.peers.embedded.service import Service


class NeverReplays(Service):
    def resume_at(self, log, cursor):
        is_resume = cursor is not None and log.position_after(cursor) is not None
        return len(log.events) if is_resume else super().resume_at(log, cursor)


async def serve():
    async with embedded_server(NeverReplays(), port=int(sys.argv[1])):
        await asyncio.Event().wait()


asyncio.run(serve())
