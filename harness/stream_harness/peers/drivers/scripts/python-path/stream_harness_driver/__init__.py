"""The driver's side of the protocol, for Python. docs/drivers.md describes it.

It runs under the client's interpreter, which may be Python 3.10 and need not have the harness, so
it uses only the standard library. Importing it takes over stdout, and the clock and sleeps.
"""

from typing import Any

from . import hooks, packages, runtime
from .packages import load
from .runtime import Application, Case, Json, each, settled

__all__ = ["Case", "Json", "each", "load", "offer", "output", "serve", "settled"]

# At once, since a client may print, or bind `sleep`, as it is imported.
output = runtime.take_stdout()
hooks.install()


def offer(call: str, profiles: str | list[str], *abilities: str, variant: str = "") -> Json:
    """One way of calling the client, as `serve` takes it."""
    return {
        "call": call,
        "profiles": [profiles] if isinstance(profiles, str) else profiles,
        "variant": variant,
        "abilities": [*abilities, "speed", "waits"],
    }


def serve(application: Application, calls: list[Json], **hello: Any) -> None:
    """Runs `application` for each case, until the harness closes stdin."""
    if not packages.loaded:
        raise SystemExit("The driver must call load() before serve().")
    client = packages.loaded[0]
    hello = {"name": client.name, "version": client.version, "calls": calls, **hello}
    runtime.serve(output, hello, application)
