"""Plants a defect in what a sound client's application saw, at every position."""

from stream_harness.model.trace import Request, Seen
from stream_harness.rules.judge import Judge

ENDINGS = {
    "truncation": lambda t: Seen(t, "end"),
    "hang": lambda t: Seen(t + 20, "timeout", "", {"idle": 20}),
}


def is_item(record):
    return isinstance(record, Seen) and record.what == "item"


def mutations(records):
    """Each as its kind, its position and the changed trace."""
    items = [index for index, record in enumerate(records) if is_item(record)]
    last_word = max(index for index, record in enumerate(records) if isinstance(record, Seen))
    raised, ended_at = records[last_word].what == "error", records[last_word].t
    values = [records[index].value for index in items]
    # A client that raises may drop the item that it was about to pass on.
    for position, index in enumerate(items[:-1] if raised else items):
        # To leave out one of two copies loses nothing.
        is_repeated = values.count(values[position]) > 1
        # A break may take the last event before it unread, which is what such a warning is of.
        following = next(record for record in records[index + 1 :] if isinstance(record, Seen))
        if not is_repeated and following.what != "warning":
            yield "loss", position, records[:index] + records[index + 1 :]
    for position, index in enumerate(items):
        yield "repeat", position, records[: index + 1] + records[index:]
    for kind, ending in ENDINGS.items():
        # To end after every item is what the sound client did, unless it raised.
        positions = len(items) + 1 if raised or kind == "hang" else len(items)
        for position in range(positions):
            unseen = {*items[position:], last_word}
            kept = [record for index, record in enumerate(records) if index not in unseen]
            yield kind, position, [*kept, ending(ended_at)]
        for number, kept in enumerate(_before_each_reconnect(records), 1):
            if raised or kind == "hang" or sum(map(is_item, kept)) < len(items):
                yield kind, f"before reconnect {number}", [*kept, ending(ended_at)]


def _before_each_reconnect(records):
    """The trace of a client that went no further than that, and the witness's part of it."""
    requests = [record for record in records if isinstance(record, Request)]
    witnesses = {request.conn for request in requests if request.reader}
    streams = [s.request for s in Judge().read(records).streams if not s.request.reader]
    for reconnect in streams[1:]:
        yield [
            record
            for record in records
            if getattr(record, "t", 0) < reconnect.t or getattr(record, "conn", 0) in witnesses
        ]


def fate(judge, records):
    judgement = judge.judge(judge.read(records), server=False)
    assert not any("harness failed" in unsure.reason for unsure in judgement.unsure)
    return "found" if judgement.violations else "doubted" if judgement.unsure else "survived"
