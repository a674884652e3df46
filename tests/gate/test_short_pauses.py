"""Short pauses that add up can explain a timeout, but only one that fired before the fault."""

from stream_harness.engine.client.scheduler import paused_before_an_early_error
from stream_harness.model.trace import Fired, Paused, Seen

PAUSES = [Paused(t=start / 4, seconds=0.125) for start in range(8)]
ERROR = Seen(t=1, what="error", value="timed out")


def stall(t):
    return Fired(conn=1, t=t, index=0, fault={"fault": "stall"})


def test_the_pauses_before_the_error_add_up():
    assert paused_before_an_early_error([ERROR, stall(1.5), *PAUSES]) == 0.5


def test_an_error_after_the_fault_is_not_excused():
    assert paused_before_an_early_error([stall(0.5), ERROR, *PAUSES]) == 0


def test_a_client_that_did_not_raise_needs_no_excuse():
    assert paused_before_an_early_error([Seen(t=1, what="end"), *PAUSES]) == 0
