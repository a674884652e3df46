"""A scenario lists faults. It carries no expected result: the rules work that out."""

from typing import Any

from msgspec import Struct

from stream_harness.model.trace import FaultSpec

SCENARIO_FORMAT = 1


class StreamEvent(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One event of a stream that is written out rather than recorded."""

    event: str
    data: Any = None
    namespace: tuple[str, ...] = ()
    # Sent as it is in place of `data`, where the profile's data need not be JSON.
    text: str | None = None


class Scenario(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """docs/scenarios.md describes each key."""

    format: int = SCENARIO_FORMAT
    name: str = ""
    about: str = ""
    subject: str = "client"
    profiles: list[str] = []
    calls: list[str] = []
    needs: list[str] = []
    stream: str | list[StreamEvent] = ""
    arguments: dict[str, Any] = {}
    faults: list[FaultSpec | str] = []
    vary: dict[str, list[Any]] = {}
    slow: bool = False
    # A file beside this one: an incident to play, in place of a stream and faults.
    trace: str = ""


class Job(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One thing for a target to run. Its interrupts are answered only if `respond` is given."""

    assistant: str = ""
    input: Any = None
    respond: Any = None
    name: str = ""
    golden: str = ""


class Workload(Struct, forbid_unknown_fields=True):
    runs: list[Job]
