"""Which findings get a script, and what is in it."""

import ast
import subprocess
import sys
from pathlib import Path

from msgspec.structs import replace

from report import report_kit as kit
from stream_harness.engine.conclusion import Concluder
from stream_harness.model.settings import Settings

AS_CODE = '"""\'\'\'\\"; raise SystemExit(7) # {{ 7*7 }} \x1b[2J\u202e'


def finding_of(client, out):
    """The client shows the second event, which a cut left unfinished."""
    whole = kit.event(1, AS_CODE) + kit.events(2, 3)
    cut = whole.index("word 2") + 2
    trace = [
        replace(kit.CALL, client=client),
        *kit.connection(1, whole[:cut], how="fin", rest=whole[cut:]),
        *kit.connection(2, kit.events(2, 3), cursor="1"),
        *kit.application(AS_CODE, "wo", "word 2", "word 3"),
        *kit.witness(whole),
    ]
    [finding] = Concluder(Settings(out=str(out))).conclude(kit.tally_of(trace)).result.findings
    return finding


def test_text_from_a_stream_stays_text(tmp_path):
    source = Path(finding_of("httpx-sse 0.4", tmp_path).script).read_text()
    constants = [node.value for node in ast.walk(ast.parse(source)) if type(node) is ast.Constant]
    assert AS_CODE in constants and 7 not in constants
    assert source.isascii() and "\x1b" not in source


def test_without_its_client_a_script_cannot_tell(tmp_path):
    script = finding_of("httpx-sse 0.4", tmp_path).script
    done = subprocess.run([sys.executable, "-S", "-I", script], capture_output=True, text=True)
    assert done.returncode == 2 and "Could not tell" in done.stdout


def test_a_finding_says_why_it_has_no_script(tmp_path):
    finding = finding_of("mini 1.0", tmp_path)
    assert finding.script == "" and "mini has a driver of its own" in finding.no_script


def test_a_finding_with_no_trace_says_so(tmp_path):
    tally = kit.tally_of()
    tally.add(kit.trial("sse/sse/limit[event-size]", kit.violation("event-size", "capacity")))
    [finding] = Concluder(Settings(out=str(tmp_path))).conclude(tally).result.findings
    assert finding.no_script == "no trace of its case was kept"
