"""A proxy for one test of the user's own application."""

import asyncio
import warnings
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar
from uuid import uuid4

from click import unstyle

from stream_harness.api.background import Background
from stream_harness.api.commands import settings_from
from stream_harness.api.outcome import Outcome
from stream_harness.engine.configuration import judge_for
from stream_harness.engine.live.chaos import Chaos
from stream_harness.engine.live.session import ProxySession, Shown
from stream_harness.engine.live.spool import HEADER, Memory
from stream_harness.engine.live.verdict import conclude
from stream_harness.engine.privacy import redactor_for
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import FaultSpec
from stream_harness.proxy.upstream import Upstream
from stream_harness.report import file_kinds
from stream_harness.report.destinations import Output, check_outputs, inputs_in
from stream_harness.report.terminal import finding_lines
from stream_harness.traces.files import write_trace

T = TypeVar("T")


class StreamWarning(UserWarning):
    """A finding at level warning, in a test that passed."""


class ChaosProxy:
    """Stands in front of `upstream`, or of the embedded server. Use `with` or `async with`.

    It runs on its own thread, so the application may block or be asynchronous. `options` are those
    of the `proxy` command that bear on the verdict, such as `strict`, `level`, `out` and `ca_file`.
    """

    def __init__(
        self,
        upstream: str | None = None,
        *,
        faults: Iterable[FaultSpec | str] | str = (),
        chaos: float | None = None,
        harsh: bool = False,
        **options: Any,
    ) -> None:
        self._upstream = upstream
        self._faults = [faults] if isinstance(faults, str) else list(faults)
        self._settings = settings = settings_from(options | {"target_url": upstream})
        self._profiles = judge_for(settings, True).profiles
        self._chaos = None if chaos is None else Chaos(chaos, settings.seed, harsh, self._profiles)
        self._background: Background | None = None
        self._started: ProxySession | None = None
        self._usual_paths: dict[str, str] = {}

    def __enter__(self) -> Self:
        self._background = background = Background()
        try:
            self._started = background.wait(self._start(background.exits))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        background, self._background = self._background, None
        if background:
            background.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.__exit__)

    async def _start(self, exits: AsyncExitStack) -> ProxySession:
        url = self._upstream
        if url is None:
            from stream_harness.peers.embedded.server import embedded_server, usual_paths
            from stream_harness.peers.embedded.service import Service

            service = Service()
            url = await exits.enter_async_context(embedded_server(service, profiles=self._profiles))
            self._usual_paths = usual_paths(service)
        upstream = Upstream(url, self._settings.ca_file)
        session = ProxySession(upstream, Memory(), self._profiles, self._chaos)
        session.arm(self._faults)
        await exits.enter_async_context(session.proxy)
        return session

    @property
    def _session(self) -> ProxySession:
        if self._started is None:
            raise UsageError("a ChaosProxy starts when its `with` block is entered")
        return self._started

    def _on_its_loop(self, step: Callable[[], T]) -> T:
        """The trace can still be judged once the proxy has stopped."""
        return self._background.call(step) if self._background else step()

    @property
    def url(self) -> str:
        """Stands for the upstream's whole URL."""
        return self._session.proxy.url

    @property
    def urls(self) -> dict[str, str]:
        """In front of the embedded server: the base URL for a client of each profile."""
        return {profile: self.url + path for profile, path in self._usual_paths.items()}

    def arm(self, *faults: FaultSpec | str) -> None:
        """Adds faults for the requests to come."""
        self._on_its_loop(lambda: self._session.arm(faults))

    def clear(self) -> None:
        """Disarms every fault."""
        self._on_its_loop(self._session.proxy.clear)

    def cut(self, how: str = "fin") -> int:
        """Cuts every response under way, and returns how many."""
        return self._on_its_loop(lambda: self._session.cut(how))

    def reset(self) -> None:
        """Disarms every fault, and leaves all traffic so far out of later verdicts."""
        self._on_its_loop(self._session.reset)

    def showed(
        self,
        *,
        text: str | None = None,
        events: Iterable[Any] | None = None,
        error: object = None,
        expected: str | list[Any] | None = None,
        must_recover: bool = False,
    ) -> None:
        """Hands over what the application showed of the streams it opened since the last call.

        With `must_recover`, to give up with an error fails, unless the run itself failed.
        """
        said = repr(error) if isinstance(error, BaseException) else str(error) if error else None
        shown = Shown(text, None if events is None else list(events), said, expected, must_recover)
        self._on_its_loop(lambda: self._session.report(shown))

    def verdict(self) -> Outcome:
        stretch = self._on_its_loop(self._session.current)
        subject = {"server": self._upstream or "embedded"}
        conclusion = conclude(self._session, [stretch], self._settings, subject, finished=True)
        return Outcome(conclusion.result)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the trace, redacted."""
        check_outputs(
            [Output("save()", Path(path), file_kinds.TRACE)], inputs_in(vars(self._settings))
        )
        records = self._session.records(self._on_its_loop(self._session.current))
        write_trace(Path(path), [HEADER, *records], redactor_for(self._settings))

    def assert_conforms(self, **shown: Any) -> Outcome:
        """Takes the keywords of `showed`. Anything but a pass raises, and keeps the trace."""
        __tracebackhide__ = True
        if shown:
            self.showed(**shown)
        outcome = self.verdict()
        if outcome.verdict != "pass" and not outcome.findings:
            self.save(path := Path(self._settings.out, f"inconclusive-{uuid4().hex[:8]}.jsonl"))
            raise AssertionError(f"{outcome}\nThe trace is in {path}")
        outcome.assert_ok()
        for finding in (found for found in outcome.findings if found.known is None):
            warnings.warn(unstyle("\n".join(finding_lines(finding))), StreamWarning, stacklevel=2)
        return outcome
