"""Blanks out the ids and times in which two runs of one job differ."""

import re
from typing import Any

_VOLATILE = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24,}"
    r"|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[\d.+:Z-]*|(?<![\d.])1\d{9}(?:\d{3})?(?:\.\d+)?(?!\d)"
)


def without_ids_and_times(value: Any) -> Any:
    if isinstance(value, dict):
        return {_VOLATILE.sub("*", key): without_ids_and_times(v) for key, v in value.items()}
    if isinstance(value, list | tuple):
        return [without_ids_and_times(item) for item in value]
    if isinstance(value, str):
        return _VOLATILE.sub("*", value)
    return "*" if isinstance(value, int | float) and _VOLATILE.fullmatch(str(value)) else value
