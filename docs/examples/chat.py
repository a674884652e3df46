"""The application under test: it reads an answer, and resumes if the connection breaks."""

import json
import os
import time
from contextlib import suppress
from http.client import HTTPException
from urllib.request import Request, urlopen


def events(response):
    fields = {}
    for line in response:
        if line == b"\n":
            yield fields
            fields = {}
        else:
            name, _, value = line.decode().rstrip("\n").partition(": ")
            fields[name] = value


def ask(base_url):
    text, headers = "", {"Accept": "text/event-stream"}
    for attempt in range(5):
        request = Request(base_url + "/answer", headers=headers)
        with suppress(OSError, HTTPException), urlopen(request, timeout=5) as response:
            for event in events(response):
                if event.get("event") == "done":
                    return text
                if "data" in event:
                    text += json.loads(event["data"])["text"]
                    headers["Last-Event-ID"] = event["id"]
        time.sleep(0.05 * 2**attempt)
    raise ConnectionError("the answer is incomplete")


if __name__ == "__main__":
    print(ask(os.environ["CHAT_URL"]))
