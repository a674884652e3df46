"""Finds credentials in a stream's content: by the path to a field, and by how keys begin.

The searches read lower-cased bytes, which need not be whole or valid JSON. `cut` says that they
stop short of the text's end, so that what could be the start of a secret counts as one.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Literal

from ahocorasick_rs import BytesAhoCorasick, MatchKind

Span = tuple[int, int]

LONGEST = 8192
SESSION_COOKIE = re.compile(r"sess|sid|auth|token|jwt|key|secret|[cx]srf", re.IGNORECASE)

_CREDENTIAL = re.compile(
    r"(authorization|cookies?|secrets?|passw(or)?ds?|passphrase|credentials?|jwt"
    r"|(api|access|secret|private|auth|service|subscription|functions|license|master|app)keys?"
    r"|(access|refresh|auth|id|api|session|bearer|security|csrf|xsrf|private|secret|bot)token)$"
)
_LIKELY_CREDENTIAL = re.compile(
    r"(token|key|auth|authentication|signature|^sig|^pwd|ticket|sessionid|assertion)$"
)
_CURSOR = re.compile(
    r"(idempoten[a-z]*|dedup[a-z]*|cursor|resum[a-z]*|page|next|continuation|thread|run|event"
    r"|since|after|cache|partition|sort|public|progress|secwebsocket)(key|token|id)?$"
)
_ID_BEFORE = re.compile(
    rb"(?:(?<![a-z])id|eventid|cursor|since|after"
    rb"""|(?:resum[a-z]*|page|next|continuation)[_-]?token)[\\"':= ]{1,8}\Z"""
)

_LABEL_WORDS = b"key token cookie auth secret credential passw passphrase jwt".split()
_GAP = rb"(?:[ \t]|[\r\n]{1,2}(?:data:)?){0,8}"
# The rest of a name, and what leads from it to its value.
_LABEL = re.compile(
    rb"""(?P<name>[\w.-]{1,64}+)(?:(?P<slashes>\\{0,7})["']%s(?P<mark>[:,])%s"""
    rb"""(?:\\{0,7}(?P<quote>["'])|(?P<bracket>[\[{]))|=|: ?)""" % (_GAP, _GAP)
)
_NAME = re.compile(rb"[\w.-]*")
_LONGEST_NAME = 48
_SCHEME = re.compile(rb"(?:bearer |basic )?")
_STRING = re.compile(rb'(?:[^"\\\r\n]|\\[^\r\n])*+')
_NESTED_STRING = re.compile(rb'(?:[^"\\\r\n]|\\++(?=[^"\r\n]))*+')
_SINGLE_QUOTED = re.compile(rb"""[^'"\\\r\n]*""")
_PARAMETER = re.compile(rb"""[^&#\s"'\\<>]*""")
_OPAQUE = re.compile(rb"(?=[a-z_.~+/=%-]*\d|[a-z]{16})[\w.~+/=%-]+")
_SHORTEST_KEY = 8
# Under a bare "token" there is more often a piece of a model's answer.
_SHORTEST_TOKEN = 20
_INSIDE_CONTAINER = re.compile(rb"""[\[\]{}:,"']|\n\r?\n""")
_CLOSING_QUOTE = re.compile(rb"""\\*["']""")

# The scanner in vendor_keys.py knows only whole keys. These are the commonest, which are worth
# hiding even when they are cut short: how each begins, its form, and its least length.
_KEY_STARTS = [
    (b"sk- sk_live_ sk_test_ rk_live_ lsv2_ xox aiza glpat-", rb"[\w-]+", 20),
    (b"hf_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", rb"[a-z]+_(?:pat_\w*|[a-z0-9]*)", 30),
    (b"akia", rb"[a-z0-9]+", 20),
    (b"eyj", rb"[\w-]{3,400}+(?:(?:\.[\w-]*)+|\Z)", 24),
]
_KEY_FORMS = {
    start: (re.compile(form), least)
    for starts, form, least in _KEY_STARTS
    for start in starts.split()
}
# A letter or digit before it, other than the end of an escape.
_IN_WORD = re.compile(rb"(?<!\\)(?<!%[0-9a-f])(?<!\\u00[0-9a-f])[a-z0-9]")
_BEARER = re.compile(rb"bearer(?: |%20)")
_SHORTEST_BEARER = 12
_PEM_LINE = re.compile(
    rb"(?:\\+[rn]| |\r?\n(?!\r?\n)(?:data:)?|(?:proc-type|dek-info): [\w,-]+)*+"
    rb"((?:[a-z0-9+/=]|\\+/)++)(?!:)"
)
_USERINFO = re.compile(rb"""://(?:[^/?#\s"'\\<>:]{0,256}:)?([^/?#\s"'\\<>]{1,512})@""")
_CUT_USERINFO = re.compile(rb"""://[^/?#\s"'\\<>:@\[]*:(?!\d*\Z)([^/?#\s"'\\<>@]+)\Z""")


@lru_cache(maxsize=1024)
def names_credential(name: str, place: Literal["payload", "transport"]) -> bool:
    """In a header or a query, `key` and `token` are credentials. In a payload they seldom are."""
    steps = [_letters(step) for step in name.split(".")]
    if any(map(_CREDENTIAL.search, steps)):
        return steps != ["accesscontrolallowcredentials"]
    likely = bool(_LIKELY_CREDENTIAL.search(steps[-1])) and not names_cursor(name)
    return likely and place == "transport"


def names_cursor(name: str) -> bool:
    return bool(_CURSOR.search(_letters(name)))


def _letters(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())


def serves_as_id(lowered: bytes, at: int) -> bool:
    """A cursor may look just like a key."""
    return bool(_ID_BEFORE.search(lowered[max(0, at - _LONGEST_NAME) : at]))


def credentials_in(lowered: bytes, cut: bool = False) -> Iterator[Span]:
    covered = 0
    for number, at, _ in _find_words(lowered):
        if at >= covered:
            for span in _SEARCHES[number](lowered, at, cut):
                covered = span[1]
                yield span
    if cut and (password := _CUT_USERINFO.search(lowered, max(0, len(lowered) - 512))):
        yield password.span(1)


def _labelled(lowered: bytes, at: int, cut: bool) -> Iterator[Span]:
    """The value of a field or a parameter whose name says that it is a credential."""
    if not (label := _LABEL.match(lowered, at)):
        return
    name_start = at - _end_of(_NAME, lowered[max(0, at - _LONGEST_NAME) : at][::-1], 0)
    name, start = lowered[name_start : label.end("name")].decode(), label.end()
    in_query = label[0].endswith(b"=") and (
        lowered.endswith((b"?", b"&", b"#"), 0, name_start) or name.startswith("u0026")
    )
    certain = names_credential(name, "transport" if in_query else "payload")
    is_field = label["mark"] == b":"
    if label["bracket"]:
        if is_field and (certain or name in ("auth", "authentication")):
            yield from _strings_inside(lowered, start, bool(label["slashes"]))
    elif certain and in_query:
        yield start, _end_of(_PARAMETER, lowered, start)
    elif certain and is_field:
        yield start, _string_end(lowered, start, bool(label["slashes"]))
    elif certain or (name != "key" and names_credential(name, "transport")):
        # Prose or a list could hold anything, so the value must look like a key too.
        start = _end_of(_SCHEME, lowered, start)
        end = _end_of(_OPAQUE, lowered, start)
        least = _SHORTEST_TOKEN if name == "token" else _SHORTEST_KEY
        if end - start >= least or (cut and end == len(lowered)):
            yield start, end


def _strings_inside(lowered: bytes, at: int, is_nested: bool) -> Iterator[Span]:
    """Every string value from `at` to the end of the object or list that has just opened."""
    previous = lowered[at - 1 : at]
    brackets, limit = [previous], at + LONGEST
    while brackets and (found := _INSIDE_CONTAINER.search(lowered, at, limit)):
        mark, at = found[0], found.end()
        if mark in b"\"'":
            end = _string_end(lowered, at, is_nested)
            if brackets[-1] == b"[" or previous == b":":
                yield at, end
            if not (closing := _CLOSING_QUOTE.match(lowered, end)):
                return
            at = closing.end()
        elif mark in b"[{":
            brackets.append(mark)
        elif mark in b"]}":
            brackets.pop()
        elif mark.isspace():
            return
        previous = mark


def _string_end(lowered: bytes, start: int, is_nested: bool) -> int:
    """`is_nested` is for JSON within a JSON string, where the quotes are escaped."""
    if lowered[start - 1 : start] == b"'":
        return _end_of(_SINGLE_QUOTED, lowered, start)
    return _end_of(_NESTED_STRING if is_nested else _STRING, lowered, start)


def _common_key(start: bytes) -> "_Search":
    form, least = _KEY_FORMS[start]

    def search(lowered: bytes, at: int, cut: bool) -> Iterator[Span]:
        if at and _IN_WORD.match(lowered, at - 1):
            return
        end = _end_of(form, lowered, at)
        if end - at >= least or (cut and end == len(lowered)):
            # The empty span keeps the later parts of an id from being searched.
            yield (end, end) if serves_as_id(lowered, at) else (at, end)

    return search


def _bearer(lowered: bytes, at: int, cut: bool) -> Iterator[Span]:
    if scheme := _BEARER.match(lowered, at):
        end = _end_of(_OPAQUE, lowered, scheme.end())
        if end - scheme.end() >= _SHORTEST_BEARER or (cut and end == len(lowered)):
            yield scheme.end(), end


def _private_key(lowered: bytes, at: int, cut: bool) -> Iterator[Span]:
    """Line by line, since in a stream each line may begin with `data:`."""
    if b"begin" in lowered[max(0, at - 20) : at]:
        at += len(_PEM_TITLE)
        while line := _PEM_LINE.match(lowered, at):
            yield line.span(1)
            at = line.end()


def _userinfo(lowered: bytes, at: int, cut: bool) -> Iterator[Span]:
    if found := _USERINFO.match(lowered, at):
        yield found.span(1)


def _end_of(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    found = pattern.match(data, start, start + LONGEST)
    return found.end() if found else start


_Search = Callable[[bytes, int, bool], Iterator[Span]]
_PEM_TITLE = b"private key-----"
# One pass finds these words, and each search runs only where its word is.
_SEARCH_AT: dict[bytes, _Search] = {
    _PEM_TITLE: _private_key,
    b"bearer": _bearer,
    b"://": _userinfo,
    **dict.fromkeys(_LABEL_WORDS, _labelled),
    **{start: _common_key(start) for start in _KEY_FORMS},
}
_SEARCHES = list(_SEARCH_AT.values())
# Only a leftmost search uses SIMD.
_find_words = BytesAhoCorasick(list(_SEARCH_AT), MatchKind.LeftmostFirst).find_matches_as_indexes
