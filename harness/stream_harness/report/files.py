"""Writes the reports that the settings ask for."""

import sys
from pathlib import Path

import msgspec

from stream_harness.engine.conclusion import Conclusion
from stream_harness.model.errors import InputError
from stream_harness.model.settings import Settings


def write_reports(conclusion: Conclusion, settings: Settings) -> None:
    if settings.json:
        write(
            settings.json,
            msgspec.json.format(msgspec.json.encode(conclusion.result)).decode() + "\n",
        )


def write(name: str, text: str) -> None:
    if name == "-":
        sys.stdout.write(text)
        return
    try:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")
    except OSError as error:
        raise InputError(name, f"cannot write it: {error.strerror}") from None
