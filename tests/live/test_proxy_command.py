"""`stream-harness proxy`, as a process."""

import os
import resource
import signal
import socket
import ssl
import sys

import pytest
import trustme
from click.testing import CliRunner

from live.live_kit import (
    EXAMPLES,
    TEXT,
    RunningProxy,
    connection,
    connections,
    example_server,
    harness,
    result_in,
    text,
)
from ports import free_port
from stream_harness import HarnessError
from stream_harness.cli.proxy import command
from stream_harness.model.trace import End
from stream_harness.traces.files import read_trace

KEY = "planted0123456789abcdef"
JSON = ("--json", "result.json")


def test_it_logs_records_and_gives_a_verdict_on_ctrl_c(tmp_path, origin):
    (tmp_path / "cut.yaml").write_text("faults: ['cut:event=2']")
    options = ("--scenario", "cut.yaml", "--fault", "bom", "--record", "trace.jsonl", *JSON)
    with RunningProxy(tmp_path, "--upstream", origin, *options) as proxy:
        url = proxy.next_word()
        assert text(*connections(f"{url}/?token={KEY}")) == TEXT
        connection(url + "/other", cursor="1\x85")
        assert proxy.stop() == 0
    assert "#1 fault cut:event=2" in proxy.err and "Last-Event-ID: 2" in proxy.err
    assert "\x85" not in proxy.err
    assert "PASS" in proxy.out and "The wire alone cannot show" in proxy.out
    assert result_in(tmp_path)["counts"]["resumes"] == 2
    written = (tmp_path / "trace.jsonl").read_text() + (tmp_path / "result.json").read_text()
    assert KEY not in written + proxy.out + proxy.err


def test_sigterm_gives_the_finding_and_removes_the_private_trace(tmp_path, origin):
    (private := tmp_path / "private").mkdir()
    options = ("--upstream", origin + "/late", "--fault", "cut:event=2,at=data", "--quiet")
    with RunningProxy(tmp_path, *options, env=os.environ | {"TMPDIR": str(private)}) as proxy:
        connections(proxy.next_word())
        assert list(private.rglob("*.jsonl"))
        assert proxy.stop(signal.SIGTERM) == 1
    assert "blame: server" in proxy.out and proxy.err == ""
    assert not list(private.iterdir())


def test_a_full_disk_ends_it_with_a_message_and_a_readable_trace(tmp_path, origin):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    options = ("--upstream", origin, "--record", "trace.jsonl")
    with RunningProxy(tmp_path, *options, preexec_fn=limit) as proxy:
        url = proxy.next_word()
        for _ in range(5):
            connection(url)
        assert "trace.jsonl: cannot write the trace" in proxy.communicate(timeout=30)[1]
    assert proxy.returncode == 2
    assert End in map(type, read_trace(tmp_path / "trace.jsonl"))


def test_it_listens_with_the_users_certificate(tmp_path, origin):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    certificate.write_to_path(tmp_path / "both.pem")
    with RunningProxy(tmp_path, "--upstream", origin, "--tls-cert", "both.pem") as proxy:
        url = proxy.next_word()
        assert url.startswith("https:") and text(connection(url, context=context)[:-1]) == TEXT
        assert proxy.stop() == 0


def test_the_documented_command_passes(tmp_path):
    with example_server() as url:
        options = ("--upstream", url, "--fault", "cut:event=3,at=data", "--env", "CHAT_URL")
        done = harness(tmp_path, "proxy", *options, "--", sys.executable, EXAMPLES / "chat.py")
    assert done.returncode == 0 and done.stdout.startswith("A stream may break at any byte.\n")


@pytest.mark.parametrize(
    ("fault", "then", "reason"),
    [
        ("bom", "exit 7", "The command exited with status 7"),
        ("cut:event=99", "true", "cut:event=99 never fired"),
        ("cut:event=2", "true", "A stream broke and was not resumed"),
    ],
)
def test_what_is_never_a_pass(tmp_path, origin, fault, then, reason):
    script = f'curl -s "$STREAM_HARNESS_URL" >/dev/null; {then}'
    done = harness(
        tmp_path, "proxy", "--upstream", origin, "--fault", fault, "--", "sh", "-c", script
    )
    assert done.returncode == 3 and reason in done.stdout


@pytest.mark.parametrize(
    ("number", "then", "status"),
    [(None, "true", 3), (signal.SIGTERM, "wait", 143), (signal.SIGKILL, "wait", -9)],
)
def test_no_process_of_the_command_is_left(tmp_path, origin, number, then, status):
    script = f"(trap '' TERM; echo ready; exec sleep 60) & {then}"
    with RunningProxy(tmp_path, "--upstream", origin, *JSON, "--", "sh", "-c", script) as proxy:
        if number:
            assert proxy.next_word() == "ready"
            proxy.send_signal(number)
        # The pipes close only when the last process that holds them is gone.
        proxy.communicate(timeout=20)
    assert proxy.returncode == status
    if number == signal.SIGTERM:
        assert result_in(tmp_path)["complete"] is False


def test_an_upstream_that_is_down_is_no_pass(tmp_path):
    with RunningProxy(tmp_path, "--upstream", f"http://127.0.0.1:{free_port()}") as proxy:
        connection(proxy.next_word())
        assert proxy.stop() == 3
    assert "cannot connect" in proxy.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fault", "cut:evnt=1"], "did you mean 'event'"),
        (["--chaos", "1.5"], "at most 1"),
        (["--env", "URL"], "needs a command"),
        (["--tls-cert", "missing.pem"], "missing.pem: No such file"),
        (["--scenario", "builtin"], "can arm only one"),
        (["--known", "missing.yaml"], "missing.yaml: No such file"),
        (["--mitm", "--fault", "cut:how=rst"], "turns a reset into a FIN"),
        (["--mitm", "--listen", "0.0.0.0:0"], "only on loopback"),
        (["--control", "0.0.0.0:0"], "needs a token"),
        (["--", "./no-such-program"], "cannot run ./no-such-program"),
    ],
)
def test_bad_usage_is_named(origin, options, message):
    with pytest.raises(HarnessError, match=message):
        CliRunner().invoke(command, ["--upstream", origin, *options], catch_exceptions=False)


def test_a_port_in_use_is_named(origin):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = ["--upstream", origin, "--listen", f"127.0.0.1:{taken.getsockname()[1]}"]
        with pytest.raises(HarnessError, match="cannot listen"):
            CliRunner().invoke(command, options, catch_exceptions=False)
