"""Hypothesis strategies for fault schedules and for awkward text.

A schedule is a list of plain fault dicts and holds every choice, so that it replays and shrinks.
"""

from functools import cache
from math import lcm

from hypothesis import strategies as st

from stream_harness.faults.schedule import build_fault
from stream_harness.model.trace import FaultSpec

_PLACES = (
    *("end", "start", "event", "data", "id", "after-event", "after-data", "after-id"),
    *("blank", "utf8", "crlf", "frame"),
)
# Each kind of fault, how often it is drawn, and the settings that it is drawn with.
_KINDS: list[tuple[int, bool, list[FaultSpec]]] = [
    (
        12,
        True,
        [{"fault": "cut", "at": at, "how": how} for at in _PLACES for how in ("fin", "eof")],
    ),
    (4, True, [{"fault": "cut", "how": how} for how in ("fin", "rst", "eof", "close")]),
    (1, True, [{"fault": "cut", "at": at} for at in ("chunk-header", "frame-header")]),
    (
        2,
        False,
        [
            {"fault": "cut", "at": at, "how": how}
            for at in ("body", "headers")
            for how in ("fin", "eof")
        ],
    ),
    (
        1,
        False,
        [
            {"fault": "cut", "byte": byte, "how": how}
            for byte in (1, 9, 99)
            for how in ("fin", "eof")
        ],
    ),
    (
        3,
        False,
        [
            {"fault": "status", "code": code, "reconnect": True, "times": times}
            for code in (429, 503)
            for times in (1, 2)
        ],
    ),
    (3, True, [{"fault": "duplicate"}, {"fault": "duplicate", "after": 2}]),
    (1, True, [{"fault": "replay"}]),
    (2, False, [{"fault": "rewind", "reconnect": True}]),
    (3, True, [{"fault": "heartbeat", "at": at} for at in ("start", "end", "inside")]),
    (2, True, [{"fault": "empty-id"}, {"fault": "empty-id", "alone": True}]),
    (2, True, [{"fault": "missing-id"}, {"fault": "missing-id", "count": 2}]),
    (
        1,
        True,
        [{"fault": "odd-id", "style": style} for style in ("spaces", "colon", "long", "nul")],
    ),
    (1, True, [{"fault": "retry", "ms": 20}]),
    (1, True, [{"fault": name} for name in ("drop", "reorder", "renumber", "corrupt")]),
    (1, True, [{"fault": "stall", "at": at, "seconds": 0.05} for at in ("end", "data")]),
    (2, False, [{"fault": "fragment", "size": size} for size in (23, 97)]),
    (2, False, [{"fault": "line-ends", "style": style} for style in ("lf", "cr")]),
    (
        2,
        False,
        [{"fault": "field-order", "order": order} for order in ("id-event-data", "data-id-event")],
    ),
    (2, False, [{"fault": "multiline"}]),
    (2, False, [{"fault": "bom"}]),
    (1, False, [{"fault": "terse"}, {"fault": "unknown-field"}]),
    (1, False, [{"fault": "coalesce", "count": 3}, {"fault": "latency", "seconds": 0.01}]),
]
_TEXTS = (
    *("a", " the", "é", "안녕", "مرحبا", "🐢", "👩\u200d💻", "e\u0301", "\u2028", "\x85", "\ufeff"),
    *("\n", "\r\n", "\n\ndata: x\n\n", '"\\', "\0", " ", ": ", "</script>"),
)


@cache
def _choices(transport: str, only: tuple[str, ...]) -> list[tuple[bool, list[FaultSpec]]]:
    choices = []
    for weight, aimed, specs in _KINDS:
        fitting = [
            spec
            for spec in specs
            if transport in build_fault(spec).transports and (not only or spec["fault"] in only)
        ]
        if fitting:
            choices += [(aimed, fitting)] * weight
    return choices


def faults(
    transport: str = "sse", events: int = 6, only: tuple[str, ...] = ()
) -> st.SearchStrategy[FaultSpec]:
    """One fault for "sse", "websocket" or "bytes", aimed among the first so many events."""
    choices = _choices(transport, only)
    variants = lcm(*(len(specs) for _, specs in choices))

    def numbered(number: int) -> FaultSpec:
        number, kind = divmod(number, len(choices))
        number, variant = divmod(number, variants)
        turn, event = divmod(number, events)
        aimed, specs = choices[kind]
        aim = {"event": event + 1} | ({"connection": 2} if turn == 2 else {})
        return specs[variant % len(specs)] | (aim if aimed else {})

    # One draw for each fault, in place of four, keeps generation a small part of a case's cost.
    return st.sampled_from(range(len(choices) * variants * events * 3)).map(numbered)


@cache
def schedules(
    transport: str = "sse", max_faults: int = 5, events: int = 6, only: tuple[str, ...] = ()
) -> st.SearchStrategy[list[FaultSpec]]:
    """Several faults over several connections. `only` limits them to those with these names."""
    return st.lists(faults(transport, events, only), min_size=1, max_size=max_faults)


def texts() -> st.SearchStrategy[str]:
    """Awkward Unicode, text that looks like framing, and now and then a large payload."""
    choices = [*_TEXTS * 20, "large ☃ " * 7_000]
    return st.sampled_from(range(len(choices))).map(lambda number: choices[number])
