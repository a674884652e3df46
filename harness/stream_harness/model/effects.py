"""What a fault does to a stream. Each fault declares it, the trace records it, and rules ask it."""

from typing import Literal

Effect = Literal[
    # The stream stays legal and whole.
    "legal",
    # Events may be wrong in ways that no client can notice.
    "lossy",
    # Events come again.
    "repeating",
    # The stream stops early, for a time or for good.
    "breaking",
    # The rest say how, where a rule needs to know.
    "adds-non-events",
    "changes-ids",
    "cuts",
    "disrupts-server",
    "fails-run",
    "garbles",
    "reframes",
    "refuses",
    "renumbers",
    "reorders",
    "replaces-ids",
    "sets-retry",
    "splits",
    "stalls",
    "takes-cursor",
]

# The first traces of format 1 name each fault and do not say what it did.
UNRECORDED_EFFECTS: dict[str, tuple[Effect, ...]] = {
    "bom": ("legal", "reframes"),
    "coalesce": ("legal", "reframes"),
    "corrupt": ("lossy", "garbles"),
    "cut": ("breaking", "cuts"),
    "drop": ("lossy",),
    "duplicate": ("repeating",),
    "empty-id": ("legal", "reframes", "changes-ids"),
    "field-order": ("legal", "reframes"),
    "fragment": ("legal", "splits"),
    "heartbeat": ("legal", "reframes", "adds-non-events"),
    "latency": ("legal",),
    "line-ends": ("legal", "reframes"),
    "missing-id": ("legal", "reframes", "changes-ids"),
    "multiline": ("legal", "reframes"),
    "odd-id": ("legal", "reframes", "changes-ids", "replaces-ids"),
    "renumber": ("lossy", "renumbers"),
    "reorder": ("lossy", "reorders"),
    "replay": ("repeating",),
    "retry": ("legal", "reframes", "sets-retry"),
    "rewind": ("repeating", "takes-cursor"),
    "stall": ("breaking", "stalls"),
    "status": ("breaking", "refuses"),
    "terse": ("legal", "reframes"),
    "throttle": ("legal", "splits"),
    "unknown-field": ("legal", "reframes"),
}
