"""Turns captures into one trace that can be shared."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import msgspec

from stream_harness.captures.read import read_incident
from stream_harness.captures.scrub import scrub
from stream_harness.engine.garbage import fewer_collections
from stream_harness.engine.privacy import redactor_for
from stream_harness.model.errors import HarnessError
from stream_harness.model.settings import Settings
from stream_harness.model.trace import Data, Record
from stream_harness.rules.wording import plural
from stream_harness.traces.files import write_trace
from stream_harness.traces.redaction import Redactor
from stream_harness.traces.relevance import Selection

_MEMORY_BYTES = 16 << 20


def convert(settings: Settings, files: Sequence[str], output: Path, scrubs: bool) -> list[str]:
    """Returns notes for the user.

    Which requests matter and which values are secret is known only at the end, so the records wait
    in a private file that has no name.
    """
    redactor, incident = redactor_for(settings), read_incident(files)
    with fewer_collections(), SpooledTemporaryFile(_MEMORY_BYTES) as waiting:
        outline = _set_aside(incident.records, waiting, redactor, scrubs)
        selection = Selection(outline, redactor.profiles)
        waiting.seek(0)
        records = selection.keeps(map(msgspec.json.Decoder(Record).decode, waiting))
        write_trace(output, scrub(records, redactor.profiles) if scrubs else records, redactor)
    if not selection.left_out:
        return incident.notes
    return [*incident.notes, f"Left out {plural(selection.left_out, 'request')} that no rule uses."]


def _set_aside(
    records: Iterable[Record], file: IO[bytes], redactor: Redactor, scrubs: bool
) -> Iterator[Record]:
    """Yields all but the Data."""
    encode = msgspec.json.Encoder().encode
    for record in records:
        try:
            file.write(encode(record) + b"\n")
        except OSError as error:
            raise HarnessError(f"cannot write a temporary file: {error.strerror}") from None
        if type(record) is not Data:
            redactor.learn(record)
            yield record
        elif record.conn in redactor.stream_names.awaited and not scrubs:
            redactor.learn(record)
