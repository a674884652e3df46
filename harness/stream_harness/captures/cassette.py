"""Cassettes of vcrpy and of Ruby's VCR, in YAML or JSON. Nothing in one is built as an object."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

import yaml

from stream_harness.captures.exchange import (
    COMPLETE,
    CapturedExchange,
    decompressed,
    header_map,
    pieces,
)
from stream_harness.captures.source import CaptureFile
from stream_harness.model.documents import syntax_error
from stream_harness.model.jsonvalue import UNREADABLE, as_object, dump, parse
from stream_harness.model.limits import MAX_NESTING

# Aliases repeat what they name, and may make a cassette this many times as large as its file.
_MAX_GROWTH = 20
_PARSER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_YAML = "tag:yaml.org,2002:"
_BINARY_TAGS = {_YAML + "binary", "!binary"}
_PLAIN_TAGS = _BINARY_TAGS | {
    _YAML + name for name in ("str", "map", "seq", "python/unicode", "python/str", "python/tuple")
}
_WORDS = {"null": None, "~": None, "": None, "true": True, "false": False}


def read_cassette(source: CaptureFile) -> Iterator[CapturedExchange]:
    content = bytes(source.read())
    cassette = parse(content) if content.lstrip().startswith(b"{") else _load(content, source)
    if cassette is UNREADABLE:
        raise source.error("this JSON is cut short or malformed")
    if (version := as_object(cassette).get("version", 1)) not in (1, "1"):
        raise source.error(f"cassette version {version!r:.20} is not 1, the one that can be read")
    key = "http_interactions" if "http_interactions" in as_object(cassette) else "interactions"
    interactions = as_object(cassette).get(key)
    if not isinstance(interactions, list):
        raise source.error(f"`{key}` is not a list")
    for number, interaction in enumerate(interactions, 1):
        try:
            yield _exchange(interaction["request"], interaction["response"])
        except KeyError as error:
            cause = f"{error} is missing; the cassette may be cut short"
            raise source.error(cause, f"interaction {number}") from None
        except (TypeError, ValueError, AttributeError):
            raise source.error("not a request and a response", f"interaction {number}") from None


def _exchange(request: dict[str, Any], response: dict[str, Any]) -> CapturedExchange:
    exchange = CapturedExchange(
        method=str(request["method"]).upper(),
        url=_text(request["uri"]),
        request_headers=_headers(request),
        request_body=_body(request),
        # Cassettes of httpx from before vcrpy 6 have `status_code` and `content`.
        status=int(response.get("status_code") or response["status"]["code"]),
        headers=_headers(response),
        outcome=COMPLETE,
    )
    if not exchange.request_body and exchange.announces_request_body:
        exchange.lose_request_body("the cassette holds no request body")
    if exchange.wants_body:
        body = _body(response)
        exchange.chunks = decompressed(exchange, pieces(0.0, body))
        if not body and exchange.is_stream:
            exchange.lose("body", "the cassette holds no body for this stream")
    return exchange


def _headers(message: dict[str, Any]) -> dict[str, str]:
    return header_map(
        (name, _text(value))
        for name, values in (message.get("headers") or {}).items()
        for value in (values if isinstance(values, list) else [values])
    )


def _text(value: object) -> str:
    """Ruby saves any text that it holds as bytes in base64, even a header's name."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _body(message: dict[str, Any]) -> bytes:
    if "parsed_body" in message:
        return dump(message["parsed_body"]).encode()
    body = message.get("body", message.get("content"))
    if isinstance(body, dict) and "base64_string" in body:
        return b64decode(body["base64_string"])
    if isinstance(body, dict) and "string" in body:
        body = body["string"]
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else "" if body is None else dump(body)).encode()


def _load(content: bytes, source: CaptureFile) -> Any:
    """Builds plain data from the parser's events, so depth and growth are checked on the way."""
    anchors: dict[str, tuple[Any, int]] = {}
    # Each open collection: its opening event, its items, and the size when it opened.
    stack: list[tuple[Any, list[Any], int]] = [(None, [], 0)]
    size = 0
    event: Any = None
    try:
        for event in yaml.parse(content, _PARSER):
            if getattr(event, "tag", None) not in (None, "!") and event.tag not in _PLAIN_TAGS:
                raise ValueError(f"the tag {event.tag!r:.80} is not plain data")
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append((event, [], size))
                size += 1
                if len(stack) > MAX_NESTING:
                    raise ValueError(f"nesting is over the limit of {MAX_NESTING} levels")
                continue
            opening, before = event, size
            if isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise ValueError("an alias names nothing before it")
                value, repeated = anchors[event.anchor]
                size += repeated
                if size > _MAX_GROWTH * len(content):
                    raise ValueError(f"aliases make it over {_MAX_GROWTH} times as large")
            elif isinstance(event, yaml.ScalarEvent):
                value = _scalar(event)
                size += 1 + len(event.value)
            elif isinstance(event, yaml.CollectionEndEvent):
                opening, value, before = stack.pop()
                if isinstance(event, yaml.MappingEndEvent):
                    value = dict(zip(map(_text, value[::2]), value[1::2], strict=True))
            else:
                continue
            if opening.anchor:
                anchors[opening.anchor] = value, size - before
            stack[-1][1].append(value)
    except yaml.MarkedYAMLError as error:
        cause, place = syntax_error(error, content)
        raise source.error(f"not valid YAML: {cause}", place) from None
    except yaml.reader.ReaderError as error:
        raise source.error(f"not UTF-8 text: {error.reason}", f"byte {error.position}") from None
    except ValueError as error:
        raise source.error(str(error), f"line {event.start_mark.line + 1}") from None
    return stack[0][1][0]


def _scalar(event: yaml.ScalarEvent) -> Any:
    if event.tag in _BINARY_TAGS:
        return b64decode(event.value)
    if event.style or event.tag:
        return event.value
    if event.value in _WORDS:
        return _WORDS[event.value]
    number = parse(event.value) if event.value[0] in "-0123456789" else None
    return number if isinstance(number, int | float) else event.value
