from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_harness.faults.registry import AIM_KEYS, FAULTS
from stream_harness.faults.schedule import build_fault, format_fault, parse_fault
from stream_harness.model.errors import UsageError


@pytest.mark.parametrize(
    ("text", "settings_"),
    [
        ("bom", {}),
        ("cut:event=3,at=data,how=fin", {"event": 3, "at": "data", "how": "fin"}),
        ("drop:event=last,connection=2+", {"event": "last", "connection": "2+"}),
        ("stall:seconds=0.5,every=true", {"seconds": 0.5, "every": True}),
        ("drop:kind=7,request=GET /a:b=*", {"kind": "7", "request": "GET /a:b=*"}),
        ('status:retry_after="Fri, 01 Jan"', {"retry_after": "Fri, 01 Jan"}),
    ],
)
def test_text_and_dict(text, settings_):
    spec = {"fault": text.partition(":")[0], **settings_}
    assert parse_fault(text) == spec
    assert format_fault(spec) == text


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(min_size=1), st.floats(0, 1000))
def test_format_is_the_inverse_of_parse(kind, seconds):
    spec = {"fault": "stall", "kind": kind, "seconds": seconds}
    assert parse_fault(format_fault(spec)) == spec
    assert format_fault(spec).isprintable()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cutt", "did you mean 'cut'"),
        ("cut:evnt=1", "did you mean 'event'"),
        ("cut:at=dta", "'at' value 'dta'; did you mean 'data'"),
        ("cut:event=lats", "did you mean 'last'"),
        ("cut:event=0", "'event'.* cannot be 0"),
        ("cut:event", "expected key=value"),
        ("cut:event=1,event=2", "twice"),
        ("cut:connection=0+", "'connection'"),
        ("cut:at=headers,event=1", "'event' does not apply"),
        ("cut:at=data,byte=0", "'byte' does not apply"),
        ("cut:at=chunk-header,how=eof", "must be fin or rst"),
        ("cut:how=close,code=1006", "cannot be sent"),
        ("cut:code=1000", "needs how=close"),
        ("drop:event=1,byte=1", "whole events"),
        ("drop:event=1,every=true", "'every'"),
        ("status:code=99", "'code'"),
        ('status:retry_after="1\\r\\nX: y"', "'retry_after'"),
        ('odd-id:id="a\\n"', "'id'"),
        ('odd-id:id="a\\x"', "JSON string"),
        ("stall:seconds=1e999", "'seconds'"),
        ("fragment:size=0", "'size'"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(UsageError, match=message):
        parse_fault(text)


def test_a_spec_needs_a_name():
    with pytest.raises(UsageError, match="'fault'"):
        build_fault({"event": 1})


@pytest.mark.parametrize("name", FAULTS)
def test_every_fault_has_defaults_and_is_documented(name):
    fault = build_fault({"fault": name})
    assert type(fault).__doc__
    page = (Path(__file__).parents[2] / "docs/faults.md").read_text()
    row = page.split(f"\n## {name}\n")[1].partition("\n## ")[0]
    assert all(f"`{key}`" in row for key in fault.__struct_fields__ if key not in AIM_KEYS)


@pytest.mark.parametrize("key", ["event", "kind"])
def test_half_a_surrogate_pair_is_refused(key):
    with pytest.raises(UsageError, match="surrogate"):
        parse_fault(f'cut:{key}="\\ud800"')
