import msgspec
import pytest

import stream_harness
from stream_harness.faults.content import Drop
from stream_harness.faults.registry import FAULTS
from stream_harness.model.effects import UNRECORDED_EFFECTS
from stream_harness.model.trace import Record


class Omit(Drop, frozen=True):
    name = "omit"


def test_each_built_in_fault_says_first_what_kind_it_is():
    for fault in FAULTS.values():
        if fault.__module__.startswith("stream_harness."):
            assert fault.effects[0] in ("legal", "lossy", "repeating", "breaking")


@pytest.mark.parametrize("name", UNRECORDED_EFFECTS)
def test_a_record_without_effects_has_those_of_the_fault_that_it_names(name):
    line = {"type": "fault", "conn": 1, "t": 0, "index": 0, "fault": {"fault": name}}
    assert msgspec.convert(line, Record).effects == FAULTS[name].effects


def test_a_fault_under_another_name_gives_the_same_verdict(monkeypatch):
    monkeypatch.setitem(FAULTS, Omit.name, Omit)
    with stream_harness.Rig(client="reference", profile="sse") as rig:
        dropped, omitted = (rig.run([f"{name}:event=2"]) for name in ("drop", "omit"))
    assert dropped.verdict == omitted.verdict == "pass"
    assert "delivery incomplete" in str(dropped) and "delivery incomplete" in str(omitted)
