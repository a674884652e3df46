"""Options, from their three sources."""

import os
import shlex

import pytest

from stream_harness import Rig
from stream_harness.engine.configuration import load_settings
from stream_harness.engine.reproduce import command_for
from stream_harness.model.errors import InputError, UsageError
from stream_harness.model.settings import Settings


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"target_url": ""}, "--target-url is empty"),
        ({"client": ""}, "--client is empty"),
        ({"client_cmd": " "}, "--client-cmd is empty"),
        ({"run_timeout": 0}, "--run-timeout must be above 0"),
        ({"run_timeout": float("nan")}, "--run-timeout must be above 0"),
        ({"seed": "many"}, "^Expected `int`, got `str` - at `seed`"),
    ],
)
def test_a_bad_option_is_named(tmp_path, given, words):
    with pytest.raises(UsageError, match=words):
        load_settings(given, tmp_path)


@pytest.mark.parametrize("text", ["tool = 3", "[tool]\nstream-harness = 3"])
def test_configuration_that_is_no_table_is_refused(tmp_path, text):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(InputError, match="must be a table"):
        load_settings({}, tmp_path)


def test_every_configured_path_is_relative_to_its_file(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(
        '[tool.stream-harness]\nknown = "k.yaml"\nwrite-known = "k.yaml"\nhtml = "r.html"\n'
        'json = "-"\ninput = "@in.json"\nrespond = \'"yes"\'\nclient-python = "venv/python"\n'
    )
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    got = load_settings({})
    assert (got.known, got.write_known, got.html) == ("../k.yaml", "../k.yaml", "../r.html")
    assert (got.json, got.input, got.respond) == ("-", "@../in.json", '"yes"')
    assert got.client_python == "../venv/python"


@pytest.mark.parametrize(("python", "has_folder"), [("python3.12", False), ("./python", True)])
def test_a_configured_interpreter_is_looked_up_on_path_only_if_it_is_a_name(
    tmp_path, monkeypatch, python, has_folder
):
    (tmp_path / "pyproject.toml").write_text(f'[tool.stream-harness]\nclient-python = "{python}"')
    monkeypatch.chdir(tmp_path)
    assert (os.sep in load_settings({}).client_python) == has_folder


def test_the_api_takes_none_for_any_option():
    with Rig(client="reference", profile=None, header=None) as rig:
        assert rig.run(call="runs.stream").verdict == "pass"


def test_a_command_to_reproduce_keeps_what_chose_the_cases():
    command = command_for(Settings(sweep=True, run_timeout=900.0), "run")
    assert shlex.split(command)[2:] == ["--run-timeout", "900.0", "--sweep"]
