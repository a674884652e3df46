"""Shares a gate among pytest-xdist's workers, in units whose cases wait side by side."""

from typing import Any
from zlib import crc32

import pytest

from stream_harness.model.settings import Settings
from stream_harness.plugin.items import ROOT


def share_of(name: str, settings: Settings, workers: int) -> int:
    """A real target is one share, so that one worker keeps all its limits.

    A client's cases go by profile and call, which keeps each with its control case.
    """
    if settings.has_target or not settings.tests_client or settings.sweep:
        return 0
    return crc32("/".join(name.split("/")[:2]).encode()) % workers


def scheduler(config: pytest.Config, log: Any, settings: Settings) -> Any:
    from xdist.scheduler import LoadScopeScheduling

    class ByShare(LoadScopeScheduling):  # type: ignore[misc]
        def _split_scope(self, nodeid: str) -> str:
            root, _, name = nodeid.partition("::")
            return f"{ROOT}-{share_of(name, settings, self.numnodes)}" if root == ROOT else nodeid

    return ByShare(config, log)
