"""It installs from a wheel and from a git URL, and works outside the checkout."""

import subprocess
import sys
import zipfile

import pytest

from releases import ROOT

pytestmark = pytest.mark.peers


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_holds_its_data_and_nothing_stray(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    for ending in ("scenarios/control.yaml", "golden/agent.jsonl", "langgraph-js.mjs", "py.typed"):
        assert any(name.endswith(ending) for name in names)
    assert not [name for name in names if "/." in name or name.endswith(".pyc")]


def test_a_fresh_install_from_git_runs_the_documented_commands(tmp_path):
    run(sys.executable, "-m", "venv", "fresh", cwd=tmp_path)
    scripts = tmp_path / "fresh/bin"
    run(scripts / "pip", "install", "--quiet", f"git+file://{ROOT}", cwd=tmp_path)
    harness = scripts / "stream-harness"
    assert "phantom-event" in run(harness, "demo", cwd=tmp_path)
    assert "PASS" in run(harness, "run", cwd=tmp_path)
    assert "delivery incomplete" in run(
        harness, "run", "--client", "reference", "-k", "last-event-lost", cwd=tmp_path
    )
    for what in ("rules", "faults", "scenarios", "profiles", "clients"):
        assert len(run(harness, "list", what, cwd=tmp_path).splitlines()) > 5
    assert "how" in run(harness, "explain", "cut", cwd=tmp_path)
    with subprocess.Popen(
        [harness, "serve", "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert "PASS" in run(scripts / "pytest", "--target-url", url, cwd=tmp_path)
        finally:
            server.terminate()
