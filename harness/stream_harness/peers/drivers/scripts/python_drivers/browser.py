"""The driver for EventSource in a real Chromium, which it speaks to over the DevTools pipe."""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NoReturn

from stream_harness_driver import Json, output

PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-breakpad"),
    *("--disable-dev-shm-usage", "--no-proxy-server", "--remote-debugging-pipe"),
    # Nothing but our proxies can be reached.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*",
    # A hidden page would have its reconnects put off.
    *("--disable-background-timer-throttling", "--disable-renderer-backgrounding"),
)
# A browser context has 256 sockets, and makes any further request wait.
CASES_IN_A_CONTEXT = 200
# Chromium reads commands from descriptor 3 and answers on 4.
ON_PIPES = ("/bin/sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh")
# Outside our process group, so that it removes the folder even if the group is killed.
JANITOR = ("/bin/sh", "-c", 'read _; rm -rf "$1"; sleep 1; rm -rf "$1"', "sh")


def quit_with(message: str) -> NoReturn:
    print(message, file=sys.stderr, flush=True)
    os._exit(1)


class BlankPage(BaseHTTPRequestHandler):
    """A page may reach loopback only if it came from there."""

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<!doctype html><title>stream-harness</title>")

    def log_message(self, *_: Any) -> None:
        pass


class Browser:
    def __init__(self, program: str) -> None:
        self._numbers = count(1)
        self._answers: dict[int, Future[Json]] = {}
        # The page of each open case.
        self._cases: dict[str, str] = {}
        self._pages: list[str] = []
        self._site = ThreadingHTTPServer(("127.0.0.1", 0), BlankPage)
        home, pipe, nowhere = mkdtemp(prefix="chromium-"), subprocess.PIPE, subprocess.DEVNULL
        self._janitor = subprocess.Popen(
            [*JANITOR, home], stdin=pipe, stdout=nowhere, stderr=nowhere, start_new_session=True
        )
        flags = [*FLAGS, f"--user-data-dir={home}/data"]
        if os.geteuid() == 0:
            # Chromium does not start as root with its sandbox on.
            flags.append("--no-sandbox")
        self._process = subprocess.Popen(
            [*ON_PIPES, program, *flags, "about:blank"],
            stdin=pipe,
            stdout=pipe,
            env=os.environ | {"HOME": home, "TMPDIR": home},
        )
        for work in (self._site.serve_forever, self._listen):
            threading.Thread(target=work, daemon=True).start()

    def _listen(self) -> None:
        assert self._process.stdout
        pending = bytearray()
        while chunk := os.read(self._process.stdout.fileno(), 1 << 20):
            pending += chunk
            if b"\0" in chunk:
                *messages, pending = pending.split(b"\0")
                for message in messages:
                    self._hear(json.loads(message))
        quit_with("the browser has exited")

    def _hear(self, message: Json) -> None:
        method = message.get("method")
        if "id" in message:
            self._answers.pop(message["id"]).set_result(message)
        elif method == "Runtime.bindingCalled":
            said = json.loads(message["params"]["payload"])
            if said["type"] in ("end", "error"):
                self._cases.pop(said["case"], None)
            output(said)
        elif method == "Inspector.targetCrashed":
            quit_with("a page of the browser has crashed")

    def ask(self, method: str, page: str | None = None, **params: Any) -> Json:
        assert self._process.stdin
        number = next(self._numbers)
        answer = self._answers[number] = Future()
        command = {"id": number, "method": method, "params": params}
        command |= {"sessionId": page} if page else {}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        self._process.stdin.flush()
        message = answer.result()
        result: Json = message.get("result", {})
        if (
            failure := message.get("error")
            or result.get("exceptionDetails")
            or result.get("errorText")
        ):
            quit_with(f"the browser refused {method}: {failure}")
        return result

    def page_with_room(self) -> str:
        busy = Counter(list(self._cases.values()))
        if page := next((page for page in self._pages if busy[page] < CASES_IN_A_CONTEXT), None):
            return page
        context = self.ask("Target.createBrowserContext")
        target = self.ask("Target.createTarget", url="about:blank", **context)
        page = str(self.ask("Target.attachToTarget", flatten=True, **target)["sessionId"])
        self.ask("Page.navigate", page, url=f"http://127.0.0.1:{self._site.server_port}/")
        for domain in ("Inspector", "Runtime"):
            self.ask(f"{domain}.enable", page)
        self.ask("Runtime.addBinding", page, name="tell")
        self.ask("Runtime.evaluate", page, expression=Path(__file__).with_suffix(".js").read_text())
        self._pages.append(page)
        return page

    def obey(self, message: Json) -> None:
        if message["type"] == "start":
            page = self._cases[message["case"]] = self.page_with_room()
            self.ask("Runtime.evaluate", page, expression=f"start({json.dumps(message)})")
        elif known := self._cases.pop(message["case"], None):
            self.ask("Runtime.evaluate", known, expression=f"cancel({json.dumps(message['case'])})")


def main() -> None:
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program:
        sys.exit(f"no browser is on PATH; install one of {', '.join(PROGRAMS)}")
    browser = Browser(program)
    version = browser.ask("Browser.getVersion")["product"].rpartition("/")[2]
    browser.page_with_room()
    calls = [{"call": "sse", "profiles": ["sse"], "abilities": ["reconnect"], "views": ["events"]}]
    output({"type": "hello", "protocol": 1, "name": "chromium", "version": version, "calls": calls})
    for line in sys.stdin.buffer:
        browser.obey(json.loads(line))
