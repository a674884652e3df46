"""Every fault, by name. The reference in the CLI and the docs is made from these classes."""

from typing import TypeVar

from stream_harness.faults import blocks, breaks, content, deploys, fields, reframing, requests
from stream_harness.faults.base import Fault
from stream_harness.model.errors import UsageError

_F = TypeVar("_F", bound=type[Fault])

_BUILT_IN: tuple[type[Fault], ...] = (
    breaks.Cut,
    breaks.Stall,
    breaks.ErrorEvent,
    content.Duplicate,
    content.ReplayAll,
    requests.Rewind,
    content.Drop,
    content.Reorder,
    content.Renumber,
    content.Corrupt,
    fields.EmptyId,
    fields.MissingId,
    fields.OddId,
    fields.ExtraId,
    fields.Retry,
    fields.Heartbeat,
    blocks.BareBlock,
    blocks.BlankLine,
    blocks.NoLastNewline,
    requests.Status,
    reframing.Fragment,
    reframing.Coalesce,
    reframing.LineEnds,
    reframing.FieldOrder,
    reframing.Multiline,
    reframing.Terse,
    reframing.UnknownField,
    reframing.Bom,
    reframing.Latency,
    reframing.Throttle,
    deploys.Restart,
    deploys.Kill,
    deploys.Pause,
    deploys.RollingRestart,
    deploys.StoreReset,
    deploys.StoreStall,
    deploys.StoreRefuse,
)
FAULTS = {fault.name: fault for fault in _BUILT_IN}
# The keys that every fault has.
AIM_KEYS = Fault.__struct_fields__


def register_fault(fault: _F) -> _F:
    """A class decorator that makes a fault of one's own usable in any schedule."""
    if FAULTS.setdefault(fault.name, fault) is not fault:
        raise UsageError(f"there is already a fault named {fault.name!r}")
    return fault
