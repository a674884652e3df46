"""The `proxy` command's life: it listens, serves until it is stopped, and then concludes.

Whatever only the verdict or an option needs is imported late, so that listening starts quickly.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from ssl import SSLContext
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from stream_harness.engine import loop
from stream_harness.engine.configuration import judge_for, profiles_of
from stream_harness.engine.live.chaos import Chaos
from stream_harness.engine.live.command import URL_VARIABLE, run_command
from stream_harness.engine.live.session import ProxySession, Stretch
from stream_harness.engine.live.spool import Spool, spool
from stream_harness.engine.privacy import redactor_for
from stream_harness.model.errors import HarnessError, Stopped
from stream_harness.model.settings import Settings
from stream_harness.model.trace import FaultSpec, Record
from stream_harness.proxy.mitm import mitm_front
from stream_harness.proxy.upstream import Upstream

if TYPE_CHECKING:
    from stream_harness.engine.conclusion import Conclusion


@dataclass(kw_only=True, eq=False, repr=False)
class ProxyCommand:
    """The upstream is the settings' target. `announce` gets the variables that a client needs."""

    settings: Settings
    listen: tuple[str, int]
    faults: Sequence[FaultSpec | str]
    record: Path | None
    chaos: float | None
    harsh: bool
    tls: SSLContext | None
    mitm: bool
    control: tuple[str, int] | None
    command: Sequence[str]
    url_variables: Sequence[str]
    watch: Callable[[Record], object] | None
    announce: Callable[[dict[str, str]], object]

    def run(self) -> tuple[Conclusion, int]:
        """Returns the conclusion and the exit status."""
        settings = self.settings
        self._url = settings.first_target_url
        self._upstream = Upstream(self._url, settings.ca_file)
        if self.mitm:
            # Its clients ask for the upstream's own paths.
            parts = urlsplit(self._url)
            self._upstream = Upstream(f"{parts.scheme}://{parts.netloc}", settings.ca_file)
        profiles = profiles_of(settings, True)[0]
        # The shipped files are read now, since later there may be no descriptor left to open one.
        list(profiles)
        chaos = (
            None if self.chaos is None else Chaos(self.chaos, settings.seed, self.harsh, profiles)
        )
        # A bad level or file is refused now, rather than hours later.
        if settings.level:
            judge_for(settings)
        if settings.known or settings.write_known:
            from stream_harness.engine.conclusion import Concluder

            Concluder(settings)
        self._interrupt: Callable[[], object] = lambda: None
        with spool(self.record, redactor_for(settings), self._on_failure) as store:
            session = ProxySession(self._upstream, store, profiles, chaos, self.watch, self.mitm)
            session.arm(self.faults)
            status, stopped = 0, None
            try:
                status = loop.run(self._serve(session, store))
            except Stopped as signalled:
                stopped = signalled if self.command else None
            doubts = [f"The command {_failure(status)}."] if status else []
            stretches = [*session.earlier, session.current()]
            conclusion = self._conclude(session, stretches, doubts, complete=not stopped)
        return conclusion, stopped.exit_status if stopped else conclusion.result.exit_status

    def _on_failure(self, error: HarnessError) -> None:
        """Ends the serving. The store then raises the error itself."""
        self._interrupt()

    async def _serve(self, session: ProxySession, store: Spool) -> int:
        def on_start() -> None:
            if self.record:
                store.move_to(self.record)

        running, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        self._interrupt = lambda: running.call_soon_threadsafe(task.cancel)
        try:
            async with AsyncExitStack() as exits:
                environment = await self._listen(session, exits)
                if not self.command:
                    on_start()
                    self.announce(environment)
                    await asyncio.Event().wait()
                self.announce(environment)
                environment |= dict.fromkeys(self.url_variables, environment[URL_VARIABLE])
                return await run_command(self.command, environment, on_start)
        finally:
            self._interrupt = lambda: None

    async def _listen(self, session: ProxySession, exits: AsyncExitStack) -> dict[str, str]:
        proxy = session.proxy
        await (proxy.start() if self.mitm else proxy.start(*self.listen, self.tls))
        await exits.enter_async_context(proxy)
        environment = {URL_VARIABLE: self._url if self.mitm else proxy.url}
        if self.mitm:
            front = mitm_front(self._upstream, proxy.url, *self.listen)
            environment |= await exits.enter_async_context(front)
        if self.control:
            from stream_harness.engine.live.control import control_api

            api = control_api(
                session, lambda stretch: self._conclude(session, [stretch]), *self.control
            )
            environment |= await exits.enter_async_context(api)
        return environment

    def _conclude(
        self,
        session: ProxySession,
        stretches: Sequence[Stretch],
        doubts: Sequence[str] = (),
        complete: bool = True,
    ) -> Conclusion:
        from stream_harness.engine.live.verdict import conclude

        # A command's arguments may hold credentials that the proxy never saw.
        subject = {"server": self._url}
        if self.command:
            subject["client"] = Path(self.command[0]).name
        finished = bool(self.command)
        return conclude(
            session,
            stretches,
            self.settings,
            subject,
            finished=finished,
            doubts=doubts,
            complete=complete,
        )


def _failure(status: int) -> str:
    return f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
