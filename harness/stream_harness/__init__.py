"""A conformance and chaos harness for event streams.

Names are imported when they are first used, because pytest loads this package at every start.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_EXPORTS = {
    "ChaosProxy": "api.chaos",
    "Evidence": "rules.evidence",
    "Fault": "faults.base",
    "Held": "model.verdict",
    "HarnessError": "model.errors",
    "Outcome": "api.outcome",
    "Rig": "api.rig",
    "Rule": "rules.catalogue",
    "StreamWarning": "api.chaos",
    "accuse": "rules.wording",
    "check": "api.commands",
    "explore": "api.commands",
    "register_fault": "faults.registry",
    "register_rule": "rules.judge",
    "run": "api.commands",
}

if TYPE_CHECKING:
    from stream_harness.api.chaos import ChaosProxy as ChaosProxy
    from stream_harness.api.chaos import StreamWarning as StreamWarning
    from stream_harness.api.commands import check as check
    from stream_harness.api.commands import explore as explore
    from stream_harness.api.commands import run as run
    from stream_harness.api.outcome import Outcome as Outcome
    from stream_harness.api.rig import Rig as Rig
    from stream_harness.faults.base import Fault as Fault
    from stream_harness.faults.registry import register_fault as register_fault
    from stream_harness.model.errors import HarnessError as HarnessError
    from stream_harness.model.verdict import Held as Held
    from stream_harness.rules.catalogue import Rule as Rule
    from stream_harness.rules.evidence import Evidence as Evidence
    from stream_harness.rules.judge import register_rule as register_rule
    from stream_harness.rules.wording import accuse as accuse


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
