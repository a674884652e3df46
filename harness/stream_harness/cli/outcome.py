"""Shows progress while work runs, then its result, and exits with its status."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import click

from stream_harness.cli.standard_streams import check_standard_output
from stream_harness.engine.conclusion import Conclusion
from stream_harness.model.settings import Settings
from stream_harness.report.destinations import reports_to_standard_output
from stream_harness.report.files import keep_result, write_reports
from stream_harness.report.terminal import result_lines
from stream_harness.results.tally import Tally

if TYPE_CHECKING:
    from stream_harness.engine.session import Work


@contextmanager
def _progress() -> Iterator[Callable[[Tally], None]]:
    if not sys.stderr.isatty():
        yield lambda tally: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        task = bar.add_task("starting", total=None)

        def show(tally: Tally) -> None:
            total = max(tally.planned, tally.done) if tally.planned else None
            count = f"{tally.done:,} of {total:,}" if total else f"{tally.done:,}"
            text = f"{count} cases, {len(tally.proofs)} findings"
            bar.update(task, description=text, completed=tally.done, total=total)

        yield show


def say(settings: Settings, lines: Iterable[str]) -> None:
    """Standard output is left to a report that was asked for there."""
    click.echo("\n".join(lines), err=reports_to_standard_output(settings))


def leave(settings: Settings, status: int) -> NoReturn:
    if reports_to_standard_output(settings):
        check_standard_output()
    sys.exit(status)


def finish(settings: Settings, conclusion: Conclusion, status: int | None = None) -> NoReturn:
    say(settings, result_lines(conclusion.result, settings.verbose, keep_result(conclusion)))
    write_reports(conclusion, settings)
    leave(settings, conclusion.result.exit_status if status is None else status)


def conduct_with_progress(settings: Settings, work: "Work") -> tuple[Conclusion, int]:
    from stream_harness.engine.session import conduct

    with _progress() as show:
        return conduct(settings, work, show)


def perform(settings: Settings, work: "Work") -> NoReturn:
    finish(settings, *conduct_with_progress(settings, work))
