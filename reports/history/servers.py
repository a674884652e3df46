"""Starts a server on an installed release. Each yields the options that gate it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ports import free_port
from services import listens, running


@contextmanager
def hono(home: Path) -> Iterator[list[str]]:
    port = free_port()
    shutil.copy(Path(__file__).with_name("hono.mjs"), home)
    with running(["node", "hono.mjs", port], lambda: listens(port), home):
        yield ["--target-url", f"http://127.0.0.1:{port}/"]


SERVERS = {"hono": hono}
