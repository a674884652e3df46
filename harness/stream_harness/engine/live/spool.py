"""Keeps a trace on disk, so that a proxy can run for hours."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from stream_harness.model.errors import HarnessError
from stream_harness.model.trace import FORMAT, Header
from stream_harness.traces.files import TraceWriter
from stream_harness.traces.redaction import Redactor


@contextmanager
def spool(
    path: Path | None, redactor: Redactor, on_failure: Callable[[HarnessError], object]
) -> Iterator[tuple[Path, TraceWriter]]:
    with ExitStack() as stack:
        path = path or Path(stack.enter_context(TemporaryDirectory()), "trace.jsonl")
        yield (
            path,
            stack.enter_context(TraceWriter(path, redactor, Header(FORMAT, "proxy"), on_failure)),
        )
