"""What the options of a run say must stay out of all that it writes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from stream_harness.engine.configuration import headers_of
from stream_harness.model.errors import HarnessError
from stream_harness.model.settings import Settings
from stream_harness.model.trace import Request
from stream_harness.traces.redaction import Redactor


def redactor_for(settings: Settings) -> Redactor:
    """Whatever a user passes as a header may be a credential, under any name."""
    headers = headers_of(settings)
    redactor = Redactor(value for value in headers.values() if _looks_opaque(value))
    redactor.learn_headers(headers)
    redactor.learn(Request(0, 0, "GET", settings.target_url or ""))
    return redactor


@contextmanager
def redacted_errors(settings: Settings) -> Iterator[None]:
    """An error may quote the target, which may quote our credentials."""
    try:
        yield
    except HarnessError as error:
        error.args = (redactor_for(settings).text(str(error)),)
        raise


def _looks_opaque(value: str) -> bool:
    return len(value) >= 12 and not re.fullmatch(r"[a-z]+/[a-z+-]+", value)
