"""Random values under random names reach no output of any command, and change no verdict."""

import json
import shlex
import string
import time
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import mkdtemp
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from live.live_kit import RunningProxy, Streams, call, serving
from stream_harness.cli.main import cli

REPORTS = shlex.split("--json result.json --junit j.xml --markdown m.md --html h.html")
PROFILE = """
name: mine
request: {method: POST, path: /forgetful/chat, body: {}}
resume: {carrier: {header: Last-Event-ID}, method: GET}
events: {terminal: {data: "[DONE]"}}
"""
ALPHABETS = [string.ascii_lowercase, string.digits, string.ascii_letters + string.digits + "-_"]
PLACES = ["header", "cookie", "query", "input", "answer", "login", "mail", "agent", "error"]


@dataclass
class Planted:
    """For each place, names and their values."""

    places: dict[str, dict[str, str]]

    def __getitem__(self, place):
        return self.places[place]

    def path(self):
        return "/".join(self["path"].values())

    def headers(self):
        return self["header"] | self["echo"] | {"user-agent": " ".join(self["agent"].values())}

    def found_in(self, text):
        values = (value for place in self.places.values() for value in place.values())
        return [value for value in values if value[:8] in text or value[-8:] in text]


def plant(names, seed):
    random = Random(seed)

    def value():
        return "".join(random.choices(random.choice(ALPHABETS), k=random.randint(10, 40)))

    def token():
        """Nothing tells a word in a path from a route, so it has digits too."""
        return f"{value()}{random.randrange(10_000, 100_000)}"

    places = {place: {name: value() for name in names} for place in PLACES}
    echo = "/+=".join(value() for _ in range(3))
    return Planted(places | {"path": {name: token() for name in names}, "echo": {"x-key": echo}})


# Some look like the name of a cursor or an id, which once was enough to get a value through.
NAMES = st.from_regex(r"(x-|run_|next-)?[a-z]{3,9}q(-id|_cursor|-key)?", fullmatch=True)
PLANTED = st.builds(plant, st.lists(NAMES, min_size=2, max_size=4, unique=True), st.integers())
MISLEADING = plant(["x-runpod-key", "x-amzn-oidc-data", "code", "session"], 0)


# What the server knows of its user, and no request holds.
ACCOUNT = MISLEADING["error"]


def examples(count):
    """Hypothesis begins with the simplest example, so the count is at least two."""
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


class Chat(Streams):
    """Its stream starts over on a resume. Its other answers repeat what was posted."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "/refusing" in self.path:
            refusal = {"error": f"no route to {self.path}", "account": ACCOUNT}
            return self.answer(403, json.dumps(refusal).encode(), {}, pause=0.1)
        if "/chat" in self.path:
            return self.do_GET()
        return self.answer(200, body, json.loads(body))

    def answer(self, status, body, headers, pause=0):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        # A reader that leaves at the status would miss the body.
        time.sleep(pause)
        self.wfile.write(body)


@pytest.fixture(scope="module")
def chat():
    with serving(Chat) as url:
        yield url


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in a new folder, and returns all that it printed or wrote."""

    def run(*words, status=None):
        monkeypatch.chdir(mkdtemp(dir=tmp_path))
        done = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
        assert done.exit_code in ((0, 1, 3) if status is None else (status,)), done.output
        return done.output + written(Path())

    return run


def written(folder):
    """All but the private copy of the input, which the reproduce line needs."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "input.json")
    return "".join(path.read_text() for path in files)


def verdict(folder=Path()):
    result = json.loads((folder / "result.json").read_text())
    return result["verdict"], sorted((each["id"], each["level"]) for each in result["findings"])


def har_entry(second, url, headers, body, kind, answer, answer_headers):
    def listed(headers):
        return [{"name": name, "value": value} for name, value in headers.items()]

    request = {"method": "POST" if body else "GET", "url": url, "headers": listed(headers)}
    if body:
        request["postData"] = {"mimeType": "application/json", "text": json.dumps(body)}
    response = {
        "status": 200,
        "headers": listed(answer_headers | {"content-type": kind}),
        "content": {"mimeType": kind, "text": answer},
    }
    started = f"2026-01-01T00:00:{second:02}.000Z"
    return {"startedDateTime": started, "time": 100, "request": request, "response": response}


def har_with(planted, path):
    """A login, another site's mail, a stream whose resume repeats events, and a refusal."""
    cookie = "; ".join(f"{name}={value}" for name, value in planted["cookie"].items())
    headers, body = planted.headers() | {"cookie": cookie}, {"deep": [planted["input"]]}
    url = f"https://app.test/{planted.path()}/chat?{urlencode(planted['query'])}"
    mail = f"https://mail.test/threads/{'/'.join(planted['mail'].values())}"
    login, kind = planted["login"], "text/event-stream"

    def events(*numbered):
        return "".join(f'id: {id}\ndata: {{"text":"{text}"}}\n\n' for id, text in numbered)

    half_encoded = planted["echo"]["x-key"].replace("/", "%2F")
    first = events((1, half_encoded), (2, "two"), (3, "three"))
    second = events((2, "two"), (3, "three"), (4, "four"))
    entries = [
        har_entry(0, "https://app.test/login", {}, login, "text/json", json.dumps(login), login),
        har_entry(1, mail, planted["mail"], None, "text/json", json.dumps(planted["mail"]), {}),
        har_entry(2, url, headers, body, kind, first, planted["answer"]),
        har_entry(3, url, headers | {"last-event-id": "3"}, body, kind, second, planted["answer"]),
    ]
    refusal = json.dumps({"error": "no", "account": planted["error"]})
    entries.append(har_entry(4, url, headers, body, "application/json", refusal, {}))
    entries[-1]["response"]["status"] = 403
    path.write_text(json.dumps({"log": {"version": "1.2", "entries": entries}}))
    return path


@examples(4)
@given(planted=PLANTED)
@example(planted=MISLEADING)
def test_nothing_leaks_from_a_capture(planted, run, tmp_path):
    har = har_with(planted, tmp_path / "capture.har")
    assert planted.found_in(har.read_text())
    assert not planted.found_in(run("check", har, *REPORTS))
    before, result = verdict(), Path("result.json").absolute()
    assert before[1]
    assert not planted.found_in(run("compare", result, result))
    for options in ([], ["--scrub"]):
        assert not planted.found_in(run("convert", har, "-o", "trace.jsonl", *options, status=0))
        trace = Path("trace.jsonl").absolute()
        assert trace.read_text().count('"type":"request"') == 3
        run("check", trace, "--json", "result.json")
        assert verdict() == before


def test_nothing_leaks_from_a_replay(run, tmp_path):
    har = har_with(MISLEADING, tmp_path / "capture.har")
    options = ("--client", "reference", "--speed", "0", "--save", "saved.yaml")
    assert not MISLEADING.found_in(run("replay", har, *options, *REPORTS))
    assert Path("saved.yaml").exists()


@examples(2)
@given(planted=PLANTED)
def test_nothing_leaks_from_the_proxy(planted, run, chat, tmp_path):
    folder = Path(mkdtemp(dir=tmp_path))
    options = ("--upstream", chat, "--control", "127.0.0.1:0", "--record", "trace.jsonl")
    with RunningProxy(folder, *options, "--fault", "cut:event=3", *REPORTS) as proxy:
        url, control = proxy.next_word(), proxy.next_word()
        stream = f"{url}/forgetful/{planted.path()}/chat?{urlencode(planted['query'])}"
        headers = planted.headers() | {"Accept": "text/event-stream"}
        for more in ({}, {"Last-Event-ID": "3"}):
            request = Request(stream, json.dumps(planted["input"]).encode(), headers | more)
            with urlopen(request, timeout=30) as response:
                while response.fp and response.fp.read1():
                    pass
        assert call(f"{url}/login", "POST", planted["login"]) == (200, planted["login"])
        served = f"{call(control + '/trace')} {call(control + '/verdict')}"
        proxy.stop()
    assert not planted.found_in(served + proxy.out + proxy.err + written(folder))
    assert any(id.startswith("resume-exclusive") for id, _ in verdict(folder)[1])


def target_options(planted, chat, tmp_path):
    (tmp_path / "mine.yaml").write_text(PROFILE)
    return [
        *("--target-url", f"{chat}?{urlencode(planted['query'])}"),
        *("--profile", tmp_path / "mine.yaml", "--input", json.dumps(planted["input"])),
        *(f"--header={name}: {value}" for name, value in planted["header"].items()),
    ]


@examples(2)
@given(planted=PLANTED)
def test_nothing_leaks_from_a_gate(planted, run, chat, tmp_path):
    options = target_options(planted, chat, tmp_path)
    assert not planted.found_in(run("run", *options, *REPORTS, status=1))
    finding = json.loads(Path("result.json").read_text())["findings"][0]
    run("check", Path(finding["minimal"]["trace"]).absolute(), *options[2:4], *REPORTS)
    assert finding["id"] in dict(verdict()[1])
    assert not planted.found_in(run("record", *options, "-o", "golden.jsonl", status=0))


def test_the_reproduce_line_works_with_the_folder_and_says_what_else_it_needs(run, chat, tmp_path):
    planted = plant(["note"], 1)
    run("run", *target_options(planted, chat, tmp_path), "--json", "result.json", status=1)
    finding = json.loads(Path("result.json").read_text())["findings"][0]
    command, _, comment = finding["reproduce"].partition("  # ")
    assert comment == "also needs the target URL's query or login; the headers note"
    words = shlex.split(command)
    saved = Path(words[words.index("--input") + 1].removeprefix("@"))
    assert json.loads(saved.read_text()) == planted["input"]
    assert saved.stat().st_mode & 0o777 == 0o600
    assert verdict(saved.parent) == verdict()
    assert CliRunner().invoke(cli, [*words[1:], "--json", "result.json"]).exit_code == 1
    assert finding["id"] in dict(verdict()[1])


def test_nothing_leaks_from_the_path_of_a_target(run, chat, tmp_path):
    options = target_options(MISLEADING, chat, tmp_path)[2:]
    target = f"{chat}/forgetful/{MISLEADING.path()}"
    output = run("run", "--target-url", target, *options, *REPORTS, status=1)
    assert not MISLEADING.found_in(output)
    assert "the HIDDEN part of the URL" in output
    output = run("run", "--target-url", f"{target}/refusing", *options, *REPORTS, status=3)
    assert "no route to" in output
    assert not MISLEADING.found_in(output)


def test_nothing_leaks_from_a_search_or_a_probe(run, chat, tmp_path):
    options = target_options(MISLEADING, chat, tmp_path)
    feed = ("--target-url", f"{chat}/forgetful?{urlencode(MISLEADING['query'])}", *options[6:])
    assert not MISLEADING.found_in(run("explore", *feed, "--seconds", "0.3", *REPORTS))
    url = f"{chat}/chat?{urlencode(MISLEADING['query'])}"
    probe = ("path", url, url, "--data", options[5], *options[6:], "--seconds", "1")
    assert not MISLEADING.found_in(run(*probe, *REPORTS))
