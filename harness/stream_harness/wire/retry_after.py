"""How long a response asks its client to stay away."""

import re
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime

_NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]+)?")


def retry_after(headers: Mapping[str, str], now: float | None = None) -> float | None:
    """The wait in seconds, or None if the headers ask for none that can be worked out.

    A date is counted from the response's own Date, or else from `now`, a Unix time.
    """
    # OpenAI, Anthropic and Azure send this beside the rounded one, and their clients prefer it.
    milliseconds = headers.get("retry-after-ms", "").strip()
    if _NUMBER.fullmatch(milliseconds):
        return float(milliseconds) / 1000
    value = headers.get("retry-after", "").strip()
    if _NUMBER.fullmatch(value):
        return float(value)
    until = _unix_time(value)
    since = _unix_time(headers.get("date", "")) or now
    if until is None or since is None:
        return None
    return max(0.0, until - since)


def _unix_time(http_date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(http_date)
    except (ValueError, OverflowError):
        return None
    # The oldest of HTTP's three formats names no zone.
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
