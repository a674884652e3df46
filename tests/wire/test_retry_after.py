"""The forms that Retry-After takes."""

import pytest

from stream_harness.wire.retry_after import retry_after

NOON = "Tue, 02 Mar 2021 12:00:00 GMT"
NOON_UNIX = 1614686400


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": " 0.5 "}, 0.5),
        ({"retry-after": "2", "retry-after-ms": "1250"}, 1.25),
        ({"retry-after": "2", "retry-after-ms": "soon"}, 2),
        ({"retry-after": "Tue, 02 Mar 2021 12:00:30 GMT", "date": NOON}, 30),
        ({"retry-after": "Tuesday, 02-Mar-21 12:00:30 GMT", "date": NOON}, 30),
        ({"retry-after": "Tue Mar  2 12:00:30 2021", "date": NOON}, 30),
        ({"retry-after": "Tue, 02 Mar 2021 11:00:00 GMT", "date": NOON}, 0),
        ({"retry-after": NOON}, None),
        ({"retry-after": "-1"}, None),
        ({"retry-after": "²"}, None),
        ({"retry-after": "9" * 5000}, None),
        ({}, None),
    ],
)
def test_the_wait(headers, seconds):
    assert retry_after(headers) == seconds


def test_a_date_counts_from_now_where_the_response_has_none_of_its_own():
    assert retry_after({"retry-after": NOON}, now=NOON_UNIX - 4) == 4
