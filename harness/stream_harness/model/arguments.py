"""The types of a call's arguments, as far as the harness reads them. Others are the driver's."""

from typing import Annotated, Any, Literal, TypedDict

import msgspec

_Seconds = Annotated[float, msgspec.Meta(ge=0)]


class _Known(TypedDict, total=False):
    after: Annotated[int, msgspec.Meta(ge=1)]
    channels: list[str] | None
    conditions: list[str]
    delay: _Seconds | None
    depth: int | None
    headers: dict[str, str] | None
    hold: bool
    join: Literal["running", "finished"]
    last_event_id: str | None
    leave: _Seconds
    measures: Literal["delay", "holding", "waits"]
    namespaces: list[list[str]] | None
    non_ascii: bool
    pace: _Seconds
    pause: _Seconds | None
    readers: Annotated[int, msgspec.Meta(ge=1, le=64)]
    reads: str
    speed: Annotated[float, msgspec.Meta(gt=0)]
    stop_at: str | None
    stream_mode: list[str] | str | None
    timeout: _Seconds | None
    view: str
    views: list[str]


def check_arguments(arguments: dict[str, Any]) -> None:
    try:
        msgspec.convert(arguments, _Known)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$", "`arguments")) from None
