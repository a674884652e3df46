"""A proxy that its user steers while their application runs. Call it on the proxy's own loop."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from stream_harness.engine.live.chaos import Chaos
from stream_harness.engine.live.spool import RecordStore
from stream_harness.faults.schedule import build_fault, format_fault, parse_fault
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import Data, FaultSpec, Record, Recorder, Seen
from stream_harness.protocols.registry import Profiles
from stream_harness.proxy.mitm import alteration
from stream_harness.proxy.server import Proxy
from stream_harness.proxy.upstream import Upstream


class Shown(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What an application showed of one answer. `expected` is what it shows of an unbroken one."""

    text: str | None = None
    events: list[Any] | None = None
    error: str | None = None
    expected: str | list[Any] | None = None
    # Whether an error is a failure even where the stream broke.
    must_recover: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.text, str | bytes | None):
            raise UsageError("'text' must be a string; hand over a list as 'events'")
        if self.text is not None and self.events is not None:
            raise UsageError("give 'text' or 'events', not both")
        if self.text is None and self.events is None and self.error is None:
            raise UsageError("give the 'text' or the 'events' that were shown, or the 'error'")
        wanted = str if self.text is not None else list if self.events is not None else ()
        if self.expected is not None and not isinstance(self.expected, wanted):
            raise UsageError("'expected' must be a string beside 'text', or a list beside 'events'")


class Stretch(msgspec.Struct):
    """A part of the trace that is judged by itself, as one case."""

    name: str
    start: int
    end: int = 0
    unfired: list[FaultSpec] = []


class ProxySession:
    """`watch` is told of every record but the bodies' bytes."""

    def __init__(
        self,
        upstream: Upstream,
        store: RecordStore,
        profiles: Profiles,
        chaos: Chaos | None = None,
        watch: Callable[[Record], object] | None = None,
        behind_mitm: bool = False,
    ) -> None:
        def add(record: Record) -> None:
            store.add(record)
            if watch and type(record) is not Data:
                watch(record)

        self.store, self.chaos = store, chaos
        self._behind_mitm = behind_mitm
        self._recorder = Recorder(add if watch else store.add)
        self.proxy = Proxy(
            upstream,
            self._recorder,
            profiles=profiles,
            extra_faults=(lambda request: chaos.draw(request, self._arrives)) if chaos else None,
            breaks_sockets=not behind_mitm,
        )
        self.earlier: list[Stretch] = []
        self._name, self._start = "traffic", store.mark()

    def arm(self, faults: Sequence[FaultSpec | str]) -> None:
        self.proxy.arm(*map(self._checked, faults))

    def cut(self, how: str = "fin") -> int:
        self._checked({"fault": "cut", "how": how})
        return self.proxy.cut_live(how)

    def report(self, shown: Shown) -> None:
        add, now = self._recorder.add, self._recorder.now()
        add(Seen(now, "end" if shown.error is None else "error", "shown", _plain(shown)))

    def current(self) -> Stretch:
        unfired = [armed.spec for armed in self.proxy.armed if not armed.fired]
        return Stretch(self._name, self._start, self.store.mark(), unfired)

    def reset(self, name: str = "") -> None:
        """Disarms the faults, and begins a new case."""
        self.earlier.append(last := self.current())
        self.proxy.clear()
        self._name, self._start = f"{name or 'traffic'}[{len(self.earlier)}]", last.end

    def records(self, stretch: Stretch) -> Iterable[Record]:
        return self.store.between(stretch.start, stretch.end)

    def _arrives(self, spec: FaultSpec) -> bool:
        return not (self._behind_mitm and alteration(spec))

    def _checked(self, fault: FaultSpec | str) -> FaultSpec:
        if not isinstance(fault, str | dict):
            raise UsageError("a fault is a text such as 'cut:event=3', or a dict of its keys")
        spec = parse_fault(fault) if isinstance(fault, str) else fault
        build_fault(spec)
        if not self._arrives(spec):
            cause = f"mitmproxy {alteration(spec)}"
            raise UsageError(f"{format_fault(spec)} cannot go with --mitm: {cause}")
        return spec


def _plain(value: Any) -> Any:
    """As JSON would hold it. Client libraries have event classes of their own."""
    if isinstance(value, Shown):
        return {key: _plain(item) for key, item in msgspec.structs.asdict(value).items()}
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "data"):
        return {"data": _plain(value.data)}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    try:
        return msgspec.to_builtins(value)
    except TypeError:
        kind = type(value).__name__
        raise UsageError(f"hand over an event's data, not a {kind}, which has no `data`") from None
