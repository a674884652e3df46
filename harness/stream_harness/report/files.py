"""Writes the reports that the settings ask for. Each format is imported only if it is."""

import json
import sys
from io import TextIOWrapper
from pathlib import Path

import msgspec

from stream_harness.engine.conclusion import Conclusion
from stream_harness.engine.configuration import profiles_of
from stream_harness.model.errors import InputError
from stream_harness.model.settings import Settings
from stream_harness.results.compare import Comparison


def write_reports(conclusion: Conclusion, settings: Settings) -> None:
    if settings.json:
        write(settings.json, json_text(conclusion.result))
    if settings.junit:
        from stream_harness.report.junit import junit_xml

        write(settings.junit, junit_xml(conclusion.result, conclusion.strict))
    if settings.markdown:
        from stream_harness.report.markdown import result_markdown

        write(settings.markdown, result_markdown(conclusion.result))
    if settings.html:
        from stream_harness.report.html import result_page

        write(settings.html, result_page(conclusion, profiles_of(settings)[0]))


def write_comparison(comparison: Comparison, settings: Settings) -> None:
    if settings.json:
        write(settings.json, json_text(comparison))
    if settings.markdown:
        from stream_harness.report.markdown import comparison_markdown

        write(settings.markdown, comparison_markdown(comparison))
    if settings.html:
        from stream_harness.report.html import comparison_page

        write(settings.html, comparison_page(comparison))


def json_text(value: object) -> str:
    """In ASCII, since JSON lets through control characters that a terminal would obey."""
    return json.dumps(msgspec.to_builtins(value), indent=2) + "\n"


def write(name: str, text: str) -> None:
    if name == "-":
        if isinstance(sys.stdout, TextIOWrapper):
            # A file's encoding must not depend on the locale of the shell that redirects it.
            sys.stdout.flush()
            sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()
        else:
            sys.stdout.write(text)
        return
    try:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")
    except OSError as error:
        raise InputError(name, f"cannot write it: {error.strerror}") from None
