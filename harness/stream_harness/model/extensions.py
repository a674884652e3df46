"""The installed modules that register rules, faults and profiles of their own."""

from functools import cache

from stream_harness.model.errors import UsageError


@cache
def load_extensions() -> None:
    """Called only once one of them is needed, since looking is slow."""
    from importlib.metadata import entry_points

    for extension in entry_points(group="stream_harness"):
        try:
            extension.load()
        except Exception as error:
            raise UsageError(f"the extension {extension.value} failed to load: {error!r}") from None
