"""Fuzzes one of our parsers with atheris. It takes minutes, so CI leaves it out.

python tests/fuzz.py TARGET [--minutes 10] [SEED_FILE ...]
"""

import argparse
import os
import random
import re
import sys
import tempfile
import traceback
import zlib
from contextlib import nullcontext, suppress
from pathlib import Path
from time import process_time

if __name__ == "__main__":
    import atheris

with atheris.instrument_imports(["stream_harness"]) if __name__ == "__main__" else nullcontext():
    import stream_harness.captures.cassette
    import stream_harness.captures.har  # noqa: F401
    from stream_harness.engine.incidents.check import check_incident
    from stream_harness.faults.schedule import format_fault, parse_fault
    from stream_harness.model.errors import HarnessError, LimitError, UsageError
    from stream_harness.model.settings import Settings
    from stream_harness.traces.redaction import Redactor
    from stream_harness.wire.http import RequestParser
    from stream_harness.wire.inflate import Inflater
    from stream_harness.wire.responses import ResponseParser
    from stream_harness.wire.sse import SseParser
    from stream_harness.wire.websocket import FrameError, PacketParser

SLOW_SECONDS = 3
TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|\\"[^"\\\n]*\\"|-?\d[\d.]*|true|false|null|\[\]|\{\}')
ODD_VALUES = b'null true 0 -1 1.5 1e999 99999999999999999999999 "" "\\ud800" [] {} [[]]'.split()


def fragments(data):
    size = len(data) % 17 + 1
    return [data[at : at + size] for at in range(0, len(data), size)]


def sse(data):
    def fields(chunks):
        parser = SseParser()
        blocks = [block for chunk in chunks for block in parser.feed(chunk)]
        assert b"".join(block.raw for block in blocks) + parser.pending == data
        found = [(block.data, block.name, block.id, block.retry) for block in blocks]
        return [one for one in found if one != (None, "", None, None)]

    assert fields(fragments(data)) == fields([data])


def http(data):
    requests, response, inflater = RequestParser(), ResponseParser("GET"), Inflater()
    for chunk in fragments(data):
        requests.feed(chunk)
        inflater.feed(response.feed(chunk))
    with suppress(zlib.error, LimitError):
        while inflater.read():
            pass


def websocket(data):
    def packets(chunks, from_client):
        parser, found = PacketParser(from_client=from_client), []
        with suppress(FrameError):
            for chunk in chunks:
                found.extend(parser.feed(chunk))
        return found

    for from_client in True, False:
        assert packets(fragments(data), from_client) == packets([data], from_client)


def fault(data):
    with suppress(UsageError):
        spec = parse_fault(data.decode(errors="replace"))
        assert parse_fault(format_fault(spec)) == spec


def secrets(data):
    text = data.decode(errors="replace")
    assert len(Redactor().text(text).encode()) == len(text.encode())


def capture(data):
    """The seeds choose the reader. What it reads is judged too."""
    Path("capture").write_bytes(data)
    with suppress(HarnessError):
        result = check_incident(Settings(), ["capture"], None).result
        assert not any("harness failed" in doubt for doubt in result.inconclusive), (
            result.inconclusive
        )


HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
EVENTS = b"id: 1\r\nevent: a\r\ndata: {}\r\n\r\n: beat\n\nretry: 5\ndata: b\ndata: c\nid:\n\n"
SEEDS = {
    sse: [EVENTS],
    http: [
        HEAD + b"3\r\nabc\r\n0\r\n\r\n",
        b"POST / HTTP/1.1\r\nconnection: upgrade\r\nupgrade: h2c\r\ncontent-length: 1\r\n\r\na",
    ],
    websocket: [b"\x01\x01a\x89\x00\x80\x01b\x88\x02\x03\xe8", b"\x81\x81\0\0\0\0a"],
    fault: [b"cut:event=3,at=data,how=fin", b'status:code=429,retry_after=1.5,request="a,b"'],
    secrets: [b'{"api_key": "sk-abcdefghijklmnopq1", "url": "http://a:b@c/?token=\xc3\xa9"}'],
    capture: [EVENTS, HEAD + EVENTS],
}


def mutate(data, most, seed):
    """Changing bytes seldom leaves JSON valid, so whole values and lines are changed too."""
    choose = random.Random(seed)
    tokens, lines = list(TOKEN.finditer(data)), data.splitlines(keepends=True)
    kind = choose.random()
    if tokens and kind < 0.45:
        old = choose.choice(tokens)
        new = choose.choice([choose.choice(tokens)[0], choose.choice(ODD_VALUES)])
        return (data[: old.start()] + new + data[old.end() :])[:most]
    if lines and kind < 0.6:
        at = choose.randrange(len(lines))
        lines[at : at + choose.randrange(2)] = choose.choices(lines, k=choose.randrange(2))
        return b"".join(lines)[:most]
    return atheris.Mutate(data, most)


def main():
    targets = {target.__name__: target for target in SEEDS}
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("target", choices=targets)
    options.add_argument("seeds", nargs="*", type=Path)
    options.add_argument("--minutes", type=float, default=10, help="of CPU time")
    given = options.parse_intermixed_args()
    target = targets[given.target]
    seeds = [path.read_bytes() for path in given.seeds] or SEEDS[target]
    os.chdir(tempfile.mkdtemp(prefix=f"fuzz-{given.target}-"))
    Path("corpus").mkdir()
    for number, seed in enumerate(seeds):
        Path("corpus", str(number)).write_bytes(seed)
    failures, inputs = set(), 0

    def one_input(data):
        nonlocal inputs
        inputs, began = inputs + 1, process_time()
        if began > 60 * given.minutes:
            print(f"{inputs} inputs, {len(failures)} failures", flush=True)
            os._exit(bool(failures))
        try:
            target(data)
            assert process_time() - began < SLOW_SECONDS, "slow"
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (cause := (place.filename, place.lineno, str(error)[:30])) not in failures:
                failures.add(cause)
                saved = Path(f"failure-{len(failures)}").absolute()
                saved.write_bytes(data)
                print(saved, *traceback.format_exception(error, limit=-3), sep="\n", flush=True)

    longest = max(4096, 2 * max(map(len, seeds)))
    flags = [sys.argv[0], "corpus", f"-max_len={longest}", "-verbosity=0"]
    atheris.Setup(flags, one_input, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
