"""A small resumable event stream at /answer, and the pages beside this file."""

import json
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

WORDS = ["A ", "stream ", "may ", "break ", "at ", "any ", "byte."]


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/answer":
            super().do_GET()
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"retry: 50\n\n")
        for at in range(int(self.headers.get("Last-Event-ID", 0)), len(WORDS)):
            data = json.dumps({"text": WORDS[at]})
            self.wfile.write(f"id: {at + 1}\ndata: {data}\n\n".encode())
        self.wfile.write(b"event: done\ndata: {}\n\n")

    def log_message(self, *message):
        pass


def make_server(port=0):
    handler = partial(Handler, directory=Path(__file__).parent)
    return ThreadingHTTPServer(("127.0.0.1", port), handler)


if __name__ == "__main__":
    server = make_server(int(sys.argv[1]))
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
