"""Finds credentials in bytes: by their label, by their shape, and by having seen them before.

Every search starts from a literal, which is what makes `re` fast. `cut` says that the bytes stop
short of the text's end, so that what could be the start of a secret counts as one.
"""

import json
import re
from bisect import bisect_left, insort
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Literal
from urllib.parse import quote, quote_plus

from stream_harness.traces.prefilter import Prefilter

Span = tuple[int, int]

LONGEST = 8192
# A live trace cannot wait to learn whether an "s" at the end of a chunk begins a key. So an echo
# always keeps its first characters, and reads the same wherever it was split.
_SHOWN = re.compile(rb"[\w-]{0,3}")
_HEAD = 4

_CREDENTIAL = re.compile(
    r"(authorization|cookies?|secret|passw(or)?d|passphrase|credentials?"
    r"|(api|access|secret|private|auth|service|subscription|functions|license|master|app)key"
    r"|(access|refresh|auth|id|api|session|bearer|security|csrf|xsrf|private|secret|bot)token)$"
)
_CURSOR = re.compile(
    r"(idempoten|dedup|cursor|resum|page|next|continuation|thread|run|event|since|cache|partition)"
)
_TRANSPORT = re.compile(
    r"(token|key|auth|authentication|jwt|signature|^sig|^pwd|ticket|sessionid|assertion)$"
)
SESSION_COOKIE = re.compile(r"sess|sid|auth|token|jwt|key|secret|[cx]srf", re.IGNORECASE)
_ID_BEFORE = re.compile(
    rb"(?:(?<![a-z])id|eventid|cursor|since|(?:resum[a-z]*|page|next|continuation)[_-]?token)"
    rb"""[\\"':= ]{1,8}\Z"""
)

_GAP = rb"(?:[ \t]|[\r\n]{1,2}(?:data:)?){0,8}"
_AFTER_LABEL = (
    rb"""(?:(?P<slashes>\\{0,7})["']%s(?P<mark>[:,])%s\\{0,7}(?P<quote>["'])|=|: ?)"""
    % (_GAP, _GAP)
)
# Each search, with the words that lead to it.
_LABELS = {
    word + _AFTER_LABEL: literals.split()
    for word, literals in (
        (rb"k(?:ey|en(?<=token)|ies?)", b"key token kie"),
        (rb"zation", b"zation"),
        (rb"cre(?:t|dentials?)", b"cret credential"),
        (rb"pass(?:word|wd|phrase)", b"passw passphrase"),
    )
}
_NAME_BEFORE = re.compile(rb"[\w-]*")
_SCHEME = re.compile(rb"(?:bearer |basic )?")
_STRING = re.compile(rb'(?:[^"\\\r\n]|\\[^\r\n])*+')
_NESTED_STRING = re.compile(rb'(?:[^"\\\r\n]|\\++(?=[^"\r\n]))*+')
_SINGLE_QUOTED = re.compile(rb"""[^'"\\\r\n]*""")
_PARAMETER = re.compile(rb"""[^&#\s"'\\<>]*""")
_OPAQUE = re.compile(rb"(?=[a-z_.~+/=%-]*\d)[\w.~+/=%-]+")

# Where a well-known key starts, its leads, what it is made of, and how much of that at least.
_SHAPES = [
    (rb"k(?:(?<=sk)-|(?<=[sr]k)_(?:live|test)_)", b"sk- k_live_ k_test_", rb"[\w-]+", 16),
    (rb"kia(?<=akia)", b"akia", rb"[a-z0-9]+", 16),
    (rb"za(?<=aiza)", b"aiza", rb"[\w-]+", 30),
    (rb"v2_(?<=lsv2_)", b"lsv2_", rb"\w+", 12),
    (rb"gh[pousr]_", b"ghp_ gho_ ghu_ ghs_ ghr_", rb"\w+", 30),
    (rb"xox[abprs]-", b"xox", rb"[\w-]+", 10),
    (rb"j(?<=eyj)(?<![a-z0-9]{2}eyj)[\w-]{8,400}+\.", b"eyj", rb"[\w-]+(?:\.[\w-]*)*", 10),
    (rb"bearer(?: |%20)", b"bearer", _OPAQUE.pattern, 12),
]
_IN_WORD = re.compile(rb"(?<!\\)(?<!%[0-9a-f])(?<!\\u00[0-9a-f])[a-z0-9][sr]k[-_]")
_USERINFO = rb"""//(?<=://)([^/?#\s"'\\<>]{1,512})@"""
_CUT_USERINFO = re.compile(rb"""://[^/?#\s"'\\<>:@\[]*:(?!\d*\Z)([^/?#\s"'\\<>@]+)\Z""")

SEARCHES = (
    _LABELS | {start: literals.split() for start, literals, *_ in _SHAPES} | {_USERINFO: [b"://"]}
)
worth_trying = Prefilter(SEARCHES)


@lru_cache(maxsize=1024)
def names_credential(name: str, place: Literal["payload", "transport"]) -> bool:
    """In a header or a query, `key` and `token` are credentials. In a payload they seldom are."""
    name = re.sub(r"[^a-z]", "", name.lower())
    if _CREDENTIAL.search(name):
        return name != "accesscontrolallowcredentials"
    return (
        place == "transport"
        and bool(_TRANSPORT.search(name))
        and not names_cursor(name)
        and name != "secwebsocketkey"
    )


def names_cursor(name: str) -> bool:
    return bool(_CURSOR.search(name.lower()))


def labelled(lowered: bytes, searches: Collection[bytes], cut: bool = False) -> Iterator[Span]:
    """The values of credential-named fields and query parameters, and the userinfo of URLs."""
    for pattern in _LABELS.keys() & searches:
        for label in re.finditer(pattern, lowered):
            if span := _value_of(label, lowered, cut):
                yield span
    for userinfo in re.finditer(_USERINFO, lowered) if _USERINFO in searches else ():
        user, colon, _ = userinfo[1].partition(b":")
        yield userinfo.start(1) + (len(user) + 1 if colon else 0), userinfo.end(1)
    if cut and (password := _CUT_USERINFO.search(lowered[-512:])):
        yield len(lowered) - len(password[1]), len(lowered)


def _value_of(label: re.Match[bytes], lowered: bytes, cut: bool) -> Span | None:
    before = lowered[max(0, label.start() - 48) : label.start()]
    stem = _run(_NAME_BEFORE, before[::-1], 0)
    name = lowered[label.start() - stem : _run(_NAME_BEFORE, lowered, label.start())].decode()
    in_query = label[0].endswith(b"=") and (
        before[: len(before) - stem].endswith((b"?", b"&", b"#")) or name.startswith("u0026")
    )
    certain = names_credential(name, "transport" if in_query else "payload")
    start = label.end()
    if certain and in_query:
        return start, _run(_PARAMETER, lowered, start)
    if certain and label["mark"] == b":":
        if label["quote"] == b"'":
            return start, _run(_SINGLE_QUOTED, lowered, start)
        return start, _run(_NESTED_STRING if label["slashes"] else _STRING, lowered, start)
    # Prose, a list or a bare "token" could hold anything, so the value must look like a key too.
    if certain or (name.endswith("token") and not names_cursor(name)):
        start = _run(_SCHEME, lowered, start)
        end = _run(_OPAQUE, lowered, start)
        if end - start >= (8 if certain else 20) or (cut and end == len(lowered)):
            return start, end
    return None


def shaped(lowered: bytes, searches: Collection[bytes], cut: bool = False) -> Iterator[Span]:
    """What follows the prefix of a well-known kind of key, unless it serves as an id."""
    for prefix, _, made_of, least in (one for one in _SHAPES if one[0] in searches):
        covered, body = 0, re.compile(made_of)
        for found in re.finditer(prefix, lowered):
            at, start = found.span()
            if at < covered or (at > 1 and _IN_WORD.match(lowered, at - 2)):
                continue
            covered = end = _run(body, lowered, start)
            if end - start < least and not (cut and end == len(lowered)):
                continue
            if not _ID_BEFORE.search(lowered[max(0, at - 40) : at].rstrip(b"aeilrsy")):
                yield start, end


def _run(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    found = pattern.match(data, start, start + LONGEST)
    return found.end() if found else start


class KnownSecrets:
    """Finds echoes of any number of secrets, in time that does not grow with their number."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._few: list[bytes] = []
        self._sorted: list[bytes] = []
        self._heads: set[bytes] = set()
        self._longest = 0
        # Past the first few, a secret is looked up by the aligned words it must contain.
        self._by_word: dict[Literal["I", "Q"], dict[int, list[bytes]]] = {}

    def add(self, secret: str) -> None:
        if secret in self._seen or not _distinctive(secret):
            return
        self._seen.add(secret)
        for form in _spellings(secret):
            insort(self._sorted, form)
            self._heads.add(form[:_HEAD])
            self._longest = max(self._longest, len(form))
            if len(self._few) < 8:
                self._few.append(form)
                continue
            kind: Literal["I", "Q"] = "Q" if len(form) >= 15 else "I"
            width = 8 if kind == "Q" else 4
            index = self._by_word.setdefault(kind, {})
            for end in range(len(form) - width + 1, len(form) + 1):
                word = memoryview(form[end - width : end]).cast(kind)[0]
                index.setdefault(word, []).append(form)

    def echoes(self, data: bytes, cut: bool = False) -> Iterator[Span]:
        for form in self._candidates(data):
            at = data.find(form)
            while at >= 0:
                if not (form.isdigit() and _in_number(data, at)):
                    yield _run(_SHOWN, data, at), at + len(form)
                at = data.find(form, at + len(form))
        if cut:
            yield from self._unfinished(data)

    def _candidates(self, data: bytes) -> set[bytes]:
        forms = set(self._few)
        for kind, index in self._by_word.items():
            words = memoryview(data + bytes(-len(data) % 8)).cast(kind)
            for word in index.keys() & words:
                forms.update(index[word])
        return forms

    def _unfinished(self, data: bytes) -> Iterator[Span]:
        for at in range(max(0, len(data) - self._longest), len(data) - _HEAD + 1):
            if data[at : at + _HEAD] in self._heads:
                tail = data[at:]
                place = bisect_left(self._sorted, tail)
                begun = any(form.startswith(tail) for form in self._sorted[place : place + 1])
                if begun and not (tail.isdigit() and _in_number(data, at)):
                    yield _run(_SHOWN, data, at), len(data)


def _distinctive(secret: str) -> bool:
    """A word or a small number turns up in honest text, and must not be erased there."""
    if not 7 <= len(secret) <= LONGEST or "***" in secret:
        return False
    word = secret.isalpha() and (secret.islower() or secret.isupper() or secret.istitle())
    return len(secret) >= 16 or not (word or secret.isdigit())


def _in_number(data: bytes, at: int) -> bool:
    return bool(re.search(rb'(?:":|[,\[]) ?[-.\d]*\Z', data[max(0, at - 32) : at]))


def _spellings(secret: str) -> set[bytes]:
    secret = secret.encode(errors="replace").decode()
    escaped = json.dumps(secret)[1:-1]
    in_url = quote(secret, safe="")
    forms = {
        secret,
        escaped,
        escaped.replace("/", "\\/"),
        re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", escaped),
        json.dumps(escaped)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        in_url,
        re.sub("%..", lambda found: found[0].lower(), in_url),
        quote(secret),
        quote_plus(secret),
    }
    return {form.encode() for form in forms}
