"""A loss, a repeat, a truncation and a hang at every position of a sound server's connections.

Each must earn a finding, a doubt or a note, unless a sound server could leave the same trace.
"""

from dataclasses import dataclass, replace

import pytest

from rules.server_kit import (
    AFTER,
    CHAT,
    DURING,
    EVENTS,
    FEED,
    REPLAYING_CHAT,
    RUN_STREAM,
    Sent,
    Trace,
    capture,
    chat,
    numbered,
    run,
    steps,
    without,
)

ANSWER = chat("to ", "be ", "or ", "not ", "to ", "be")
# The events of each endpoint, and the cursor after the third.
STREAMS = {
    "events": (EVENTS, run(*steps(6)), "3"),
    "run stream": (
        RUN_STREAM,
        [event.but(id=f"170000000000{n}-0") for n, event in enumerate(steps(8), 1)],
        "1700000000003-0",
    ),
    "profile": (CHAT, ANSWER, "3"),
    "profile with no cursor": (
        REPLAYING_CHAT,
        [Sent(event.kind, {k: v for k, v in event.data.items() if k != "n"}) for event in ANSWER],
        None,
    ),
    "feed": (FEED, numbered(1, 8), "3"),
}


@dataclass(frozen=True)
class Connection:
    events: list
    options: dict


def lose(connection, index):
    return replace(connection, events=without(connection.events, index))


def repeat(connection, index):
    events = connection.events
    return replace(connection, events=[*events[: index + 1], *events[index:]])


def truncate(connection, index):
    return Connection(connection.events[:index], connection.options | {"end": "server eof"})


def hang(connection, index):
    # Heartbeats go on, so that the silence itself is no finding.
    events = [*connection.events[:index], *[": ping\n\n"] * 300]
    return Connection(events, connection.options | {"end": "client fin"})


def gate_connections(events, cursor):
    rest = events[3:] if cursor else events
    return {
        "twin": Connection(events, {}),
        "replay": Connection(events, {"at": AFTER}),
        "live resume": Connection(rest, {"at": DURING, "cursor": cursor}),
        "late resume": Connection(rest, {"at": AFTER, "cursor": cursor}),
    }


def gate(endpoint, events, connections, settled):
    trace = Trace(endpoint).witness(events)
    for name, connection in connections.items():
        add = trace.twin if name == "twin" else trace.reader
        add(connection.events, settled=settled, **connection.options)
    return trace


def two_tabs(endpoint, events, cursor, resume):
    """A capture in which one reader is cut and resumes, and another is never cut."""
    trace = capture(endpoint).connection(events, opens=True, at=10)
    trace.connection(events[:3], at=10.5, end="server rst")
    return trace.connection(resume.events, at=20, cursor=cursor, **resume.options)


def judged(name, setting, connections):
    endpoint, events, cursor = STREAMS[name]
    if setting == "capture":
        return two_tabs(endpoint, events, cursor, connections["resume"]).judged()
    return gate(endpoint, events, connections, settled=setting == "settled").judged()


def what_was_said(judgement):
    return [*judgement.violations, *judgement.unsure, *judgement.remarks]


def survivors(name, setting, defect):
    """The connection and index of each defect of which nothing new was said."""
    _, events, cursor = STREAMS[name]
    sound = gate_connections(events, cursor)
    if setting == "capture":
        sound = {"resume": Connection(sound["late resume"].events, {})}
    control = judged(name, setting, sound)
    assert not control.violations + control.unsure
    return [
        (who, index)
        for who, connection in sound.items()
        for index in range(len(connection.events))
        if what_was_said(judged(name, setting, sound | {who: defect(connection, index)}))
        == control.remarks
    ]


def could_be_sound(name, setting, defect, who, index):
    events = STREAMS[name][1]
    last = len(events) - 1 if who in ("twin", "replay") else len(events) - 4
    if name == "feed":
        # With no cursor, a feed may start anywhere. It has no end, and a capture says so.
        starts_later = who in ("twin", "replay") and index == 0
        lacks_its_end = defect is truncate or (defect, index) in ((lose, last), (hang, 0))
        return starts_later or (setting == "capture" and lacks_its_end)
    # A reader that leaves at once may just have missed the last event.
    return name == "events" and setting != "settled" and (defect, index) == (lose, last)


@pytest.mark.parametrize("defect", [lose, repeat, truncate, hang])
@pytest.mark.parametrize("setting", ["settled", "left", "capture"])
@pytest.mark.parametrize("name", STREAMS)
def test_no_defect_goes_unmentioned(name, setting, defect):
    """In "settled" the gate waited for each reader, and in "left" it did not."""
    unexplained = [
        place
        for place in survivors(name, setting, defect)
        if not could_be_sound(name, setting, defect, *place)
    ]
    assert unexplained == []
