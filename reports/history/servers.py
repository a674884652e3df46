"""Starts a server on an installed release. Each yields the options that gate it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import real_gateways
from ports import free_port
from services import listens, running


@contextmanager
def hono(home: Path) -> Iterator[list[str]]:
    port = free_port()
    shutil.copy(Path(__file__).with_name("hono.mjs"), home)
    with running(["node", "hono.mjs", port], lambda: listens(port), home):
        yield ["--target-url", f"http://127.0.0.1:{port}/"]


class _ReasoningModel(BaseHTTPRequestHandler):
    """Answers in Chat Completions, and thinks first."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        thoughts = [{"role": "assistant", "reasoning_content": text} for text in ("Let me ", "see")]
        words = [{"content": text} for text in ("Hello", ", ", "world")]
        for delta in (*thoughts, *words, {}):
            choice = {"index": 0, "delta": delta, "finish_reason": None if delta else "stop"}
            chunk = {"id": "chat-1", "object": "chat.completion.chunk", "choices": [choice]}
            self.wfile.write(f"data: {json.dumps(chunk | {'model': 'synthetic'})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *arguments: object) -> None:
        pass


@contextmanager
def litellm(home: Path) -> Iterator[list[str]]:
    """Its Messages endpoint, in front of a model that speaks Chat Completions."""
    question = {"role": "user", "content": "Hello"}
    body = {"model": "openai-chat", "max_tokens": 100, "messages": [question]}
    [key] = real_gateways.litellm_options("anthropic", "openai-chat")["header"]
    with real_gateways.litellm(home) as gateway:
        host, port = gateway["listen"].split(":")
        model = ThreadingHTTPServer((host, int(port)), _ReasoningModel)
        Thread(target=model.serve_forever, daemon=True).start()
        url = gateway["gateway_url"].removesuffix("/v1")
        try:
            options = ["--target-url", url, "--profile", "anthropic"]
            yield [*options, "--input", json.dumps(body), "--header", key]
        finally:
            model.shutdown()
            model.server_close()


SERVERS = {"hono": hono, "litellm": litellm}
