"""Finds the parts of a URL's path that may be secret, as the token of a webhook is."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from urllib.parse import unquote

_ORIGIN = re.compile(r"(?:\w+://[^/]*)?")
_SHORTEST_SECRET = 8
SEGMENT = re.compile(rf"""(?<=/)[^/;?#\s"'`<>\\]{{{_SHORTEST_SECRET},}}""")
_SEPARATORS = re.compile(r"[-_.:,*]")
# Such as "4o", "API", "2024", "v1beta1", "oauth2" or "streamGenerateContent".
_PLAIN_PART = re.compile(
    r"\w{,3}|[A-Z]{,6}|\d+|v\d[a-z]{,5}\d?|[A-Za-z][a-z]{,14}(?:[A-Z][a-z]{2,14})*\d?"
)
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}")
_MOST_DIGITS = 4


@lru_cache(maxsize=256)
def is_opaque(text: str) -> bool:
    """Whether it is anything but a few words, a version or a small number."""
    text = unquote(text)
    if len(text) < _SHORTEST_SECRET:
        return False
    if sum(map(str.isdigit, text)) > _MOST_DIGITS or _UNPRONOUNCEABLE.search(text):
        return True
    return not all(map(_PLAIN_PART.fullmatch, _SEPARATORS.split(text)))


def private_segments(url: str, read_paths: Iterable[str] = ()) -> list[re.Match[str]]:
    """The opaque segments that come before any part of the path that a profile reads.

    `read_paths` are patterns, as in `Needs.paths`.
    """
    path = url.partition("?")[0].partition("#")[0]
    origin = _ORIGIN.match(path)
    assert origin
    opaque = [found for found in SEGMENT.finditer(path, origin.end()) if is_opaque(found[0])]
    for pattern in read_paths if opaque else ():
        if read := re.compile(pattern).search(path, origin.end()):
            opaque = [found for found in opaque if found.end() <= read.start()]
            if not opaque:
                break
    return opaque


def with_path_hidden(url: str, hide: Callable[[str], str], read_paths: Iterable[str] = ()) -> str:
    parts, start = [], 0
    for segment in private_segments(url, read_paths):
        parts += [url[start : segment.start()], hide(segment[0])]
        start = segment.end()
    return "".join(parts) + url[start:]
