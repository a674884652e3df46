"""The sessions that a profile's set-up requests open on a target, and their closing."""

import asyncio
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from stream_harness.engine.target import Target
from stream_harness.model.errors import TargetError
from stream_harness.model.jsonvalue import UNREADABLE, parse
from stream_harness.model.trace import Request
from stream_harness.peers.json_api import ApiAnswer, Refused
from stream_harness.protocols.yaml.fields import value_at
from stream_harness.protocols.yaml.schema import RequestSpec
from stream_harness.protocols.yaml.surface import YamlSurface

_CLEAN_UP_SECONDS = 30
# A server may have forgotten the session, or not let its clients close one.
_NOTHING_TO_CLOSE = (404, 405)


def in_session(request: Request, session: dict[str, str]) -> Request:
    return replace(request, headers=request.headers | session)


class Sessions:
    """Get it with `target.shared(Sessions)`."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._closing: list[Request] = []
        target.at_exit(self._close_all)

    async def open(self, surface: YamlSurface, base: str = "") -> dict[str, str]:
        """The headers that every further request of a new session carries."""
        spec = surface.description.session
        session: dict[str, str] = {}

        def request_for(call: RequestSpec) -> Request:
            return in_session(surface.call(call, base + call.path, call.body), session)

        try:
            for number, call in enumerate(spec.setup, 1):
                try:
                    answer = await self.target.api.send(request_for(call))
                except TargetError as error:
                    raise TargetError(f"set-up request {number} failed: {error}") from None
                if spec.header in answer.headers:
                    session[spec.header.lower()] = answer.headers[spec.header]
                for header, field in spec.carry.items():
                    values = (value_at({"data": data}, field) for data in _data_in(surface, answer))
                    if value := next(filter(None, values), None):
                        session[header.lower()] = str(value)
        finally:
            if spec.close and spec.header.lower() in session:
                self._closing.append(request_for(spec.close))
        return session

    async def _close_all(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLEAN_UP_SECONDS):
                for request in self._closing[:]:
                    if await self._close(request):
                        self._closing.remove(request)
        if self._closing:
            self.target.leftovers.append(f"{len(self._closing)} of our sessions")

    async def _close(self, request: Request) -> bool:
        try:
            await self.target.api.send(request)
        except TargetError as error:
            return isinstance(error, Refused) and error.status in _NOTHING_TO_CLOSE
        return True


def _data_in(surface: YamlSurface, answer: ApiAnswer) -> list[Any]:
    """A set-up request is answered with one JSON value, or with a stream of them."""
    if (value := parse(answer.body)) is not UNREADABLE:
        return [value]
    return [parse(block.data) for block in surface.format.parser().feed(answer.body)]
