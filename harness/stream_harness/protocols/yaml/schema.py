"""The keys of a profile file. docs/profiles.md describes each."""

from typing import Any, Literal

from msgspec import Struct, field

Method = Literal["GET", "POST", "PUT", "DELETE"]
# An event's kind, or fields and their patterns, or a list of which any one will do.
When = str | dict[str, Any] | list[str | dict[str, Any]] | None


class RequestSpec(Struct, forbid_unknown_fields=True):
    method: Method = "GET"
    path: str = "/"
    headers: dict[str, str] = {}
    body: dict[str, Any] | None = None


class RouteSpec(Struct, forbid_unknown_fields=True):
    path: str
    when: When = None


class OpeningSpec(RequestSpec):
    when: When = None
    ambiguous: bool = False
    also: list[RouteSpec] = []


class Carrier(Struct, forbid_unknown_fields=True):
    header: str = ""
    query: str = ""
    body: str = ""


class Resume(Struct, forbid_unknown_fields=True):
    carrier: Carrier | None = None
    cursor: str = "id"
    method: Method | None = None
    path: str | None = None
    headers: dict[str, str] = {}
    body: dict[str, Any] | None = None
    stream: str = ""
    snapshot: When = None
    when: When = None
    only_with: dict[str, Any] = {}
    one_reader: bool = False
    only_live: bool = False
    optional: bool = False


class Events(Struct, forbid_unknown_fields=True):
    kind: str = "event"
    order: str = ""
    dense: bool = False
    key: str = ""
    dedup: bool = False
    varies: list[str] = []
    recognise: When = None
    first: When = None
    last_content: When = None
    terminal: When = None
    failure: When = None
    trailing: When = None
    ignore: When = None
    hidden: When = None


class Text(Struct, forbid_unknown_fields=True):
    delta: str
    delta_in: When = None
    whole: str = ""
    whole_in: When = None
    by: list[str] = []
    role: Literal["answer", "reasoning"] | None = None
    restart_in: When = None
    snapshot: str = ""


class Tools(Struct, forbid_unknown_fields=True):
    name: str
    name_in: When = None
    id: str = ""
    delta: str = ""
    delta_in: When = None
    whole: str = ""
    whole_in: When = None
    by: list[str] = []


class Finish(Struct, forbid_unknown_fields=True):
    reason: str = ""
    by: list[str] = []
    optional: bool = False
    means: dict[Literal["stop", "length", "tools", "filtered"], list[str]] = {}


class Usage(Struct, forbid_unknown_fields=True):
    input: str = ""
    output: str = ""
    only_with: dict[str, Any] = {}


class Suit(Struct, forbid_unknown_fields=True):
    inside: When
    open: When


class Span(Struct, forbid_unknown_fields=True):
    open: When
    inside: When
    close: When
    by: list[str] = []
    dense: bool = False
    suits: list[Suit] = []


class RetrySpec(Struct, forbid_unknown_fields=True):
    statuses: list[int | Literal["5xx"]] = field(default_factory=lambda: [429, "5xx"])


class Cancel(Struct, forbid_unknown_fields=True):
    when: When
    names: str
    id: str


class SessionSpec(Struct, forbid_unknown_fields=True):
    side: When = None
    setup: list[RequestSpec] = []
    carry: dict[str, str] = {}
    listen: RequestSpec | None = None
    close: RequestSpec | None = None
    cancel: Cancel | None = None
    header: str = ""


class Reply(Struct, forbid_unknown_fields=True):
    when: When
    status: int = 200
    headers: dict[str, str] = {}
    body: dict[str, Any] | None = None


class Serve(Struct, forbid_unknown_fields=True):
    base: str = ""
    example: str = ""
    input: dict[str, Any] = {}
    echo: dict[str, str] = {}
    replies: list[Reply] = []


class Description(Struct, kw_only=True, forbid_unknown_fields=True):
    format: int = 1
    name: str
    summary: str = ""
    framing: Literal["sse", "ndjson"] = "sse"
    on_disconnect: Literal["continue", "stop"] | None = None
    request: OpeningSpec = field(default_factory=OpeningSpec)
    resume: Resume | None = None
    events: Events = field(default_factory=Events)
    text: list[Text] = []
    tools: list[Tools] = []
    finish: Finish = field(default_factory=Finish)
    usage: Usage = field(default_factory=Usage)
    spans: list[Span] = []
    retry: RetrySpec = field(default_factory=RetrySpec)
    session: SessionSpec = field(default_factory=SessionSpec)
    serve: Serve = field(default_factory=Serve)
    # YAML reads a bare `off` as false.
    levels: dict[str, Literal["error", "warning", "off"] | bool] = {}
