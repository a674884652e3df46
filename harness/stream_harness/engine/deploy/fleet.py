"""The replicas of a target, and the processes and store relays behind those that we start."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from stream_harness.engine import clock
from stream_harness.engine.deploy.options import PORT, REPLICA, command_in, stores_of
from stream_harness.engine.deploy.ports import LOOPBACK, reserve_port
from stream_harness.engine.deploy.relay import StoreRelay
from stream_harness.model.settings import Settings
from stream_harness.proxy.upstream import Upstream

if TYPE_CHECKING:
    from stream_harness.engine.deploy.process import ProcessTree

_START_SECONDS = 180
# A server that has listened on other ports for so long is not going to listen on ours.
_ELSEWHERE_SECONDS = 15
_LAST_GRACE_SECONDS = 5
_DYING_SECONDS = 10
_POLL_SECONDS = 0.1
_SECONDS_BETWEEN_LOOKS = 0.5


@dataclass(eq=False)
class Replica:
    """`number` counts from 1."""

    number: int
    upstream: Upstream
    process: "ProcessTree | None" = None
    # Whether a load balancer would send it a new request.
    is_up: bool = True

    @property
    def name(self) -> str:
        return f"replica {self.number}"


class Fleet:
    """`answers` asks a replica once whether it is ready. Only our own processes get signals."""

    def __init__(
        self, settings: Settings, urls: Sequence[str], answers: Callable[[Replica], Awaitable[bool]]
    ) -> None:
        self.settings, self.answers = settings, answers
        self._command = command_in(settings.target_cmd or "")
        self.restart_command = command_in(settings.restart_cmd or "") if settings.deploy else ""
        if settings.target_cmd:
            template = urls[0] if urls and urls[0] else f"http://{LOOPBACK}:{PORT}"
            ports = [reserve_port(self) for _ in range(settings.replica_count)]
            urls = [template.replace(PORT, str(port)) for port in ports]
        self.replicas = [
            Replica(number, Upstream(url, settings.ca_file)) for number, url in enumerate(urls, 1)
        ]
        self.relays = {store.name: StoreRelay(store) for store in stores_of(settings)}
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            for relay in self.relays.values():
                await exits.enter_async_context(relay)
            if self.settings.target_cmd:
                exits.push_async_callback(self._stop_all)
                # One at a time, since the first to start may set its database up.
                for replica in self.replicas:
                    await self.start(replica)
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._exits.aclose()

    async def start(self, replica: Replica) -> None:
        """Returns once it answers."""
        port = str(replica.upstream.port)
        command = self._command.replace(PORT, port).replace(REPLICA, str(replica.number))
        variables = {"PORT": port}
        for name, relay in self.relays.items():
            command = command.replace(f"{{{name}}}", relay.address)
            variables[f"{name.upper()}_ADDRESS"] = relay.address
        replica.is_up = False
        process = replica.process = _launch(command, variables)
        answering = asyncio.create_task(self._until_it_answers(replica))
        try:
            await self._watch_start(replica, process, answering)
        finally:
            answering.cancel()
        # Notes the processes that have left its group, while their parents are there to show them.
        process.members()
        replica.is_up = True

    async def _watch_start(
        self, replica: Replica, process: "ProcessTree", answering: "asyncio.Task[None]"
    ) -> None:
        port, other_ports = replica.upstream.port, set[int]()
        began = looked = clock.now()
        while not await clock.wait_until(
            lambda: answering.done() and process.is_running, _SECONDS_BETWEEN_LOOKS
        ):
            if not process.is_running:
                status = process.exit_status
                raise process.failure(
                    f"--target-cmd exited with status {status} before it answered"
                )
            if PORT not in self._command and clock.now() - looked > _ELSEWHERE_SECONDS:
                ports, looked = process.ports(), clock.now()
                if ports & other_ports and port not in ports:
                    raise process.failure(
                        f"--target-cmd listens on port {min(ports)}, and not on {port}: "
                        f"write {PORT} in it, or have it read PORT"
                    )
                other_ports = ports - {port}
            if clock.now() - began > _START_SECONDS:
                name = replica.upstream.name
                raise process.failure(
                    f"--target-cmd did not answer at {name} in {_START_SECONDS} s"
                )
        answering.result()

    async def _until_it_answers(self, replica: Replica) -> None:
        while not await self.answers(replica):
            await asyncio.sleep(_POLL_SECONDS)

    async def stop(self, replica: Replica, grace: float) -> None:
        """SIGTERM, and SIGKILL after `grace` seconds. With no grace, only SIGKILL."""
        replica.is_up = False
        if not (process := replica.process):
            return
        try:
            if grace:
                process.send(signal.SIGTERM)
                if await clock.wait_until(lambda: not process.is_running, grace):
                    return
            process.kill()
            # Its port is free only once it is gone.
            await clock.wait_until(lambda: not process.is_running, _DYING_SECONDS)
        finally:
            process.close()
            replica.process = None

    async def _stop_all(self) -> None:
        try:
            await asyncio.gather(*(self.stop(each, _LAST_GRACE_SECONDS) for each in self.replicas))
        finally:
            for replica in self.replicas:
                if replica.process:
                    replica.process.close()

    async def pause(self, replica: Replica, seconds: float) -> None:
        assert replica.process
        process, replica.is_up = replica.process, False
        process.send(signal.SIGSTOP)
        try:
            await clock.sleep(seconds)
        finally:
            process.send(signal.SIGCONT)
            replica.is_up = True

    def crashed(self) -> list[Replica]:
        """Those that have exited unasked."""
        return [
            replica
            for replica in self.replicas
            if replica.is_up and replica.process and not replica.process.is_running
        ]

    def crash_reports(self) -> list[str]:
        return [
            str(process.failure(f"The server exited by itself, with status {process.exit_status}"))
            for process in (replica.process for replica in self.crashed())
            if process
        ]

    async def restart_elsewhere(self, replica: Replica) -> bool:
        """Runs --restart-cmd. Returns whether any replica was seen to be down meanwhile."""
        assert self.restart_command
        command = self.restart_command.replace(REPLICA, str(replica.number))
        limit, was_down = self.settings.run_timeout, False
        began = clock.now()
        with closing(_launch(command, {})) as process:
            while True:
                status = process.exit_status
                if status:
                    raise process.failure(f"--restart-cmd exited with status {status}")
                if status == 0:
                    process.let_go()
                for each in self.replicas:
                    each.is_up = await self.answers(each)
                down = [each.upstream.name for each in self.replicas if not each.is_up]
                was_down |= bool(down)
                if status == 0 and not down:
                    return was_down
                if clock.now() - began > limit:
                    late = f"{down[0]} did not come back" if status == 0 else "it did not exit"
                    raise process.failure(f"{limit:g} s after --restart-cmd began, {late}")
                await asyncio.sleep(_POLL_SECONDS)


def _launch(command: str, variables: dict[str, str]) -> "ProcessTree":
    # Most runs start no server, and need not load psutil.
    from stream_harness.engine.deploy.process import ProcessTree

    return ProcessTree(command, variables)
