"""Hides the values of headers, URLs and request bodies, unless they are harmless or needed.

Each becomes `hidden-N`. N counts the distinct values of a file, so equal ones stay equal.
"""

import re
from collections.abc import Callable, Container, Mapping
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import unquote, unquote_plus

from stream_harness.model.jsonvalue import dump, parse
from stream_harness.model.needs import Needs, names, together
from stream_harness.protocols.registry import Profiles
from stream_harness.traces.echoes import is_email_address
from stream_harness.traces.paths import SEGMENT, is_opaque, private_segments, with_path_hidden

# The arguments of a driver's call that become the body of a request.
SENT_ARGUMENTS = ("input", "respond", "body")
_PLACEHOLDER = re.compile(r"hidden-\d+")
SCHEME = re.compile(r"(?:(?:bearer|basic|token|digest|apikey) +)?", re.IGNORECASE)
_HARMLESS_HEADERS = names(
    """
    accept accept-encoding accept-language accept-ranges access-control-allow-credentials
    access-control-allow-headers access-control-allow-methods access-control-allow-origin
    access-control-expose-headers access-control-max-age access-control-request-headers
    access-control-request-method age allow cache-control connection content-encoding
    content-length content-type date expires host keep-alive last-event-id origin pragma
    retry-after retry-after-ms sec-fetch-dest sec-fetch-mode sec-fetch-site
    sec-websocket-extensions sec-websocket-version server te trailer transfer-encoding upgrade
    vary x-accel-buffering x-content-type-options x-should-retry
    """
)
_URL_HEADERS = ("location", "content-location")
_CURSOR_PARAMETER = re.compile(r"last[_-]?event[_-]?id", re.IGNORECASE)
# A number under one of these names is a position in a stream.
_POSITIONS = names("after cursor from offset seq since start")
# One lower-case word under one of these names says what a message is.
_KINDS = ("type", "role")
_KIND = re.compile(r"[a-z]{1,15}(?:[_.][a-z]{1,15})*")
# What releases before the numbering wrote. To number it would claim that all of them are equal.
_UNNUMBERED = re.compile(r"\*+")
_PAIR = re.compile(r"(?<=[?&#;])([^=&#?;/]*=)?([^&#]*)")
_PATH_PAIR = re.compile(r"(?<=;)([^=;/]*=)([^;/]*)")
_BEFORE_VALUES = re.compile("[?#;@]")
_USERINFO = re.compile(r"(?<=://)[^/]*(?=@)")
_FORM = re.compile(r"[\w.%\[\]-]+=\S*")
# A smaller number is a setting or a count. A hidden one is this plus its serial number.
_LARGE_NUMBER = 100_000
_REMEMBERED = 256

# Is told the dotted name and the value of all that is hidden.
OnHidden = Callable[[str, str], object]


def is_kind(path: str, value: Any) -> bool:
    is_word = isinstance(value, str) and bool(_KIND.fullmatch(value))
    return is_word and path.rpartition(".")[2] in _KINDS


def is_large_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) >= _LARGE_NUMBER


class Placeholders:
    def __init__(
        self, profiles: Profiles, on_hidden: OnHidden, stream_names: Container[str]
    ) -> None:
        self._stream_names = stream_names
        self._profiles, self._on_hidden = profiles, on_hidden
        self._numbers: dict[int, int] = {}
        self._in_paths: set[int] = set()
        # A client repeats its URL and headers with every request.
        self.url = lru_cache(_REMEMBERED)(self._url)
        self._known_header = lru_cache(_REMEMBERED)(self._header)
        # Headers that the user gave, which are secret even under a harmless name.
        self.given_headers: set[tuple[str, str]] = set()

    @cached_property
    def needs(self) -> Needs:
        """Those of every profile, since only a stream's first event may show which it speaks."""
        return together(surface.needs for profile in self._profiles for surface in profile.surfaces)

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {name: self._known_header(name.lower(), value) for name, value in headers.items()}

    def quoted_paths(self, text: str, is_cut: bool) -> str:
        """Hides the segments of paths that were hidden in requests, and any that is cut short."""

        def hide(found: re.Match[str]) -> str:
            segment = found[0].rstrip(".,:)")
            is_last = is_cut and found.end() == len(text)
            if hash(segment) in self._in_paths or (is_last and is_opaque(segment)):
                return self._segment(segment) + found[0][len(segment) :]
            return found[0]

        return SEGMENT.sub(hide, text) if self._in_paths else text

    def _url(self, url: str) -> str:
        url = self.query(url)
        # Most paths are plain, and need no profile to be loaded.
        if private_segments(url):
            return with_path_hidden(url, self._segment, self.needs.paths)
        return url

    def _segment(self, segment: str) -> str:
        """It is not looked for in streams, where it is more often an id that rules compare."""
        if hash(segment) not in self._in_paths and unquote(segment) in self._stream_names:
            return segment
        self._in_paths.add(hash(segment))
        return f"hidden-{self._number(unquote(segment))}"

    def query(self, url: str) -> str:
        """Hides the URL's login and parameters, and leaves its path."""
        if not _BEFORE_VALUES.search(url):
            return url
        path = re.split("[?#]", url, maxsplit=1)[0]
        rest = _PAIR.sub(self._pair, url[len(path) :])
        path = _USERINFO.sub(lambda found: self._hidden("password", found[0]), path)
        return _PATH_PAIR.sub(self._pair, path) + rest

    def body(self, body: str) -> str:
        if isinstance(value := parse(body), dict | list):
            try:
                hidden = self.value(value)
                return body if hidden == value else dump(hidden)
            except (RecursionError, UnicodeError):
                return self._hidden("", body)
        return self.query(f"?{body}")[1:] if _FORM.fullmatch(body) else self._hidden("", body)

    def value(self, value: Any, path: str = "") -> Any:
        """A request's JSON, or the part of it at `path`."""
        if path in self.needs.body:
            return value
        if isinstance(value, dict):
            prefix = f"{path}." if path else ""
            return {
                self._key(key): self.value(item, f"{prefix}{key}") for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.value(item, path) for item in value]
        if isinstance(value, str):
            return value if is_kind(path, value) else self._hidden(path, value)
        if is_large_number(value):
            return _LARGE_NUMBER + self._number(str(value))
        return value

    def _key(self, key: Any) -> Any:
        """Most keys are the names of fields, but a map may have one for each person."""
        return self._hidden("", key) if isinstance(key, str) and is_email_address(key) else key

    def _header(self, name: str, value: str) -> str:
        if (name, value) not in self.given_headers:
            if name in _HARMLESS_HEADERS:
                return value
            if name in _URL_HEADERS or name in self.needs.headers:
                return self.url(value) if name in _URL_HEADERS or "?" in value else value
        if name == "cookie":
            # The rules tell a session's cookie from a load balancer's by its name.
            return "; ".join(self._cookie(pair.strip()) for pair in value.split(";"))
        scheme = SCHEME.match(value)
        assert scheme
        return scheme[0] + self._hidden(name, value[scheme.end() :], told=value)

    def _cookie(self, pair: str) -> str:
        name, _, value = pair.partition("=")
        if not value.strip("="):
            return self._hidden("cookie", pair)
        return f"{name}={self._hidden(name, value)}"

    def _pair(self, found: re.Match[str]) -> str:
        label, value = found[1] or "", found[2]
        name = unquote(label.removesuffix("="))
        if not value.strip("=") and label:
            # Base64 with its padding, and no name, reads as a name with no value.
            return self._hidden("", found[0]) if value else found[0]
        if self.keeps_parameter(name, value):
            return found[0]
        return label + self._hidden(name, unquote_plus(value), told=value)

    def keeps_parameter(self, name: str, value: str) -> bool:
        return (
            value.lower() in ("true", "false")
            or bool(_CURSOR_PARAMETER.fullmatch(name))
            or (name in _POSITIONS and value.isdecimal())
            or name in self.needs.query
        )

    def _hidden(self, name: str, value: str, told: str = "") -> str:
        """`told` is the value as it was written, where that differs."""
        if not value or _UNNUMBERED.fullmatch(value):
            return value
        if not _PLACEHOLDER.fullmatch(value):
            self._on_hidden(name, told or value)
        return f"hidden-{self._number(value)}"

    def _number(self, value: str) -> int:
        return self._numbers.setdefault(hash(value), len(self._numbers) + 1)
