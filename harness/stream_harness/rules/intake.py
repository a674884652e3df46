"""Makes the records of a large trace cheaper to parse and to hold."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

from msgspec.structs import replace

from stream_harness.model.trace import Data, Record, Request, Response

# Chunks are parsed in batches, since most of the cost of a small one is in the handing on.
_BATCH_BYTES = 128 << 10
_CHUNK_OVERHEAD = 100
_REMEMBERED_VALUES = 1000

_Head = TypeVar("_Head", Request, Response)


def batched(records: Iterable[Record]) -> Iterator[Any]:
    """Gathers each connection's chunks into lists, and keeps the order within a connection."""
    waiting: dict[int, list[Data]] = {}
    size = 0
    for record in records:
        if type(record) is Data:
            batch = waiting.get(record.conn)
            if batch and batch[0].side == record.side:
                batch.append(record)
            else:
                if batch:
                    yield batch
                waiting[record.conn] = [record]
            size += len(record.text or record.binary) + _CHUNK_OVERHEAD
            if size > _BATCH_BYTES:
                yield from waiting.values()
                waiting, size = {}, 0
        else:
            if batch := waiting.pop(getattr(record, "conn", -1), None):
                yield batch
            yield record
    yield from waiting.values()


class SharedValues:
    """Has the requests and responses of a large trace hold one copy of what they repeat."""

    def __init__(self) -> None:
        remember = lru_cache(_REMEMBERED_VALUES)
        self._text = remember(lambda text: text)
        self._headers = remember(lambda pairs: {name: self._text(text) for name, text in pairs})

    def share(self, head: _Head) -> _Head:
        head = replace(head, headers=self._headers(tuple(head.headers.items())))
        if isinstance(head, Response):
            return head
        method, url, body = map(self._text, (head.method, head.url, head.body))
        return replace(head, method=method, url=url, body=body)
