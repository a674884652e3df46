"""Reads and writes trace files: JSON Lines, a header first."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from stream_harness.model.errors import InputError
from stream_harness.model.trace import Record

_decode = msgspec.json.Decoder(Record).decode
_encoder = msgspec.json.Encoder()


def read_trace(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield _decode(line)
            except msgspec.DecodeError as error:
                raise InputError(path, str(error), f"line {number}") from None


def write_trace(path: Path, records: Iterable[Record]) -> None:
    path.write_bytes(_encoder.encode_lines(records))
