"""Writes the reports that the settings ask for. Each format is imported only if it is."""

import json
import sys
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from pathlib import Path

import msgspec

from stream_harness.engine.conclusion import Conclusion
from stream_harness.engine.configuration import profiles_of
from stream_harness.model.errors import InputError
from stream_harness.model.settings import Settings
from stream_harness.model.writing import write_whole
from stream_harness.results.compare import Comparison


def write_reports(conclusion: Conclusion, settings: Settings) -> None:
    _write_each(_reports(conclusion, settings))
    if conclusion.write_error:
        raise conclusion.write_error


def keep_result(conclusion: Conclusion) -> str:
    """Saves the result beside its traces, for `show`. Returns the path, or "" if it is not kept."""
    if conclusion.folder is None:
        return ""
    path = conclusion.folder / "result.json"
    try:
        write_whole(path, json_text(conclusion.result))
    except InputError:
        return ""
    return str(path)


def write_comparison(comparison: Comparison, settings: Settings) -> None:
    _write_each(_comparisons(comparison, settings))


def _write_each(reports: Iterable[tuple[str, str]]) -> None:
    """A report that cannot be written does not cost the others."""
    errors = []
    for name, text in reports:
        try:
            write(name, text)
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _reports(conclusion: Conclusion, settings: Settings) -> Iterator[tuple[str, str]]:
    if settings.json:
        yield settings.json, json_text(conclusion.result)
    if settings.junit:
        from stream_harness.report.junit import junit_xml

        yield settings.junit, junit_xml(conclusion.result, conclusion.strict)
    if settings.markdown:
        from stream_harness.report.markdown import result_markdown

        yield settings.markdown, result_markdown(conclusion.result)
    if settings.html:
        from stream_harness.report.html import result_page

        yield settings.html, result_page(conclusion, profiles_of(settings)[0])


def _comparisons(comparison: Comparison, settings: Settings) -> Iterator[tuple[str, str]]:
    if settings.json:
        yield settings.json, json_text(comparison)
    if settings.markdown:
        from stream_harness.report.markdown import comparison_markdown

        yield settings.markdown, comparison_markdown(comparison)
    if settings.html:
        from stream_harness.report.html import comparison_page

        yield settings.html, comparison_page(comparison)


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
    else:
        write_whole(Path(name), text)
