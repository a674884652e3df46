import gc
from collections.abc import Iterator
from contextlib import contextmanager


def keep_freed_memory() -> None:
    """Once glibc has freed a block so large, it reuses smaller ones and stops returning them.

    Otherwise each batch of a trace takes fresh pages, which is a fifth of a busy proxy's time.
    """
    bytes(8 << 20)


@contextmanager
def fewer_collections() -> Iterator[None]:
    """With so many live records, Python's default collections take a fifth of the time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000, 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
