"""Frames in, actions out."""

import json
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_harness.faults.actions import Close, Send
from stream_harness.faults.base import Armed, Fault, Trigger
from stream_harness.faults.pipeline import Pipeline
from stream_harness.faults.registry import FAULTS, register_fault
from stream_harness.faults.schedule import build_fault, format_fault, parse_fault
from stream_harness.model.errors import UsageError
from stream_harness.protocols.sse.surface import PlainSse
from stream_harness.protocols.yaml.load import load_profile
from stream_harness.strategies import schedules
from stream_harness.wire.sse import SseParser, encode_event

A1, B2, A3, END = (
    encode_event(b"%d" % n, name) for n, name in enumerate(["a", "b", "a", "end"], 1)
)


class OpenEnded(PlainSse):
    stays_open = True

    def is_terminal(self, event):
        return event.kind == "end"


def pipeline(*faults, surface=None):
    made = Pipeline(surface or PlainSse(), "sse", "none")
    specs = map(parse_fault, faults)
    made.attach([Trigger(Armed(0, spec, build_fault(spec))) for spec in specs])
    return made


def shown(*batches):
    """The bytes up to any ending, which is written in angle brackets."""
    text = b""
    for action in (action for batch in batches for action in batch):
        if isinstance(action, Close):
            return text + f"<{action.how}>".encode()
        text += action.wire if isinstance(action, Send) else b""
    return text


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("drop:kind=b", A1 + A3 + END),
        ("drop:kind=a,event=2", A1 + B2 + END),
        ("drop:kind=a,every=true", B2 + END),
        ("drop:kind=b,event=last", A1 + A3 + END),
        ("drop:event=last", A1 + B2 + A3),
        ("reorder:every=true", B2 + A1 + END + A3),
        ("reorder:event=last", A1 + B2 + A3 + END),
        ("cut:kind=b,at=crlf", A1 + B2[:-1] + b"<fin>"),
        (f"cut:byte={len(A1) + 1},event=1", A1 + B2 + A3 + END[: len(A1) + 1] + b"<fin>"),
    ],
)
@pytest.mark.parametrize("size", [1, 1000])
def test_events_are_aimed_at_however_they_arrive(fault, expected, size):
    stream, faulty = A1 + B2 + A3 + END, pipeline(fault)
    batches = [faulty.feed(stream[at : at + size]) for at in range(0, len(stream), size)]
    assert shown(*batches, faulty.finish(complete=True)) == expected


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(schedules(max_faults=2, events=12), st.integers(1, 150))
def test_passing_events_by_changes_nothing(faults, size):
    stream = (A1 + b":\n\n" + B2 + A3) * 6

    def result(faulty):
        batches = [faulty.feed(stream[at : at + size]) for at in range(0, len(stream), size)]
        return shown(*batches, faulty.finish(complete=True))

    quick, thorough = (pipeline(*map(format_fault, faults)) for _ in range(2))
    thorough._pass_by = lambda blocks: False
    assert result(quick) == result(thorough)


def test_a_heartbeat_is_no_event():
    assert shown(pipeline("drop:event=2").feed(A1 + b":\n\n" + B2 + A3)) == A1 + b":\n\n" + A3


def test_on_a_stream_that_stays_open_the_last_event_is_the_terminal_one():
    faulty = pipeline("cut:event=last,at=start", surface=OpenEnded())
    assert shown(faulty.feed(A1)) == A1
    assert shown(faulty.feed(END)) == b"<fin>"


def test_nothing_is_held_past_a_terminal_event():
    faulty = pipeline("duplicate:after=9", "reorder:event=2", surface=OpenEnded())
    assert shown(faulty.feed(A1 + END)) == A1 + END + A1


def test_a_stream_that_breaks_has_no_last_event():
    faulty = pipeline("drop:event=last")
    assert shown(faulty.feed(A1 + B2)) == A1
    assert shown(faulty.finish(complete=False)) == B2


def test_the_order_of_the_list_does_not_matter():
    faults = ["cut:event=3,at=after-event", "line-ends:style=lf", "duplicate", "drop:event=2"]
    results = {shown(pipeline(*order).feed(A1 + B2 + A3)) for order in permutations(faults)}
    assert results == {b"event: a\ndata: 1\n\n" * 2 + b"event: a\n<fin>"}


JSON = st.recursive(
    st.text('ab ,{["\\\n') | st.integers(-99, 99),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(',"'), inner),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None)
@given(JSON, st.sampled_from([None, 1]))
def test_multiline_keeps_the_json_equal(value, indent):
    sent = encode_event(json.dumps([value], indent=indent).encode())
    [block] = SseParser().feed(shown(pipeline("multiline").feed(sent)))
    assert b"\n" in block.data
    assert json.loads(block.data) == [value]


def test_multiline_leaves_other_text_alone():
    assert shown(pipeline("multiline").feed(encode_event(b"a, b"))) == encode_event(b"a, b")


def test_renumbering_leaves_an_end_marker_alone(tmp_path):
    (path := tmp_path / "mine.yaml").write_text(
        "{name: mine, events: {order: data.n, terminal: {data: '[DONE]'}}}"
    )
    faulty, done = pipeline("renumber", surface=load_profile(path).surfaces[0]), b"data: [DONE]\n\n"
    assert shown(faulty.feed(b'data: {"n":7}\n\n' + done)) == b'data: {"n":1}\n\n' + done


def test_a_fault_of_ones_own():
    class Thrice(Fault, frozen=True):
        name = "thrice"

        def apply(self, frame, trigger):
            trigger.mark(frame)
            return frame.then(frame.copy(), frame.copy())

    class Clash(Fault, frozen=True):
        name = "cut"

    register_fault(Thrice)
    try:
        assert shown(pipeline("thrice:event=2").feed(A1 + B2 + A3)) == A1 + B2 * 3 + A3
    finally:
        del FAULTS["thrice"]
    with pytest.raises(UsageError, match="already"):
        register_fault(Clash)
