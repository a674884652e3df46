"""The types of a call's arguments, as far as the harness reads them. Others are the driver's."""

from typing import Any, TypedDict

import msgspec


class _Known(TypedDict, total=False):
    after: int
    channels: list[str] | None
    delay: float | None
    depth: int | None
    headers: dict[str, str] | None
    join: str
    last_event_id: str | None
    namespaces: list[list[str]] | None
    pace: float
    pause: float | None
    speed: float
    stop_at: str | None
    stream_mode: list[str] | str | None
    timeout: float | None
    view: str
    views: list[str]


def check_arguments(arguments: dict[str, Any]) -> None:
    try:
        msgspec.convert(arguments, _Known)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$", "`arguments")) from None
