"""Finds secrets that are already known, wherever a peer repeats them.

`cut` says that the bytes stop short of the text's end, so that the start of a secret counts as one.
"""

import json
import re
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator
from typing import Literal
from urllib.parse import quote, quote_plus, unquote_to_bytes

from stream_harness.traces.secrets import LONGEST, Span

# So many characters must match before the last bytes of a stream count as the start of a secret.
_HEAD = 4
_FEW = 8
_SHORTEST = 7
_SHORTEST_ALONE = 4
_LONGEST_WORD = 16
_LITERALS = ("true", "false", "null", "data", "event", "retry")
# Neither the start of a longer word, nor a JSON key.
_ENDS_VALUE = rb'(?![A-Za-z0-9]|\\*":)'
# The end of a longer word, or a field that says what an event is.
_STRUCTURE_BEFORE = re.compile(
    rb"""(?:(?<!\\)[A-Za-z0-9]|\b(?:id|event|type|kind|method|status|role)[\\"]*: ?[\\"]*)\Z"""
)
_RANDOM_PART = re.compile(r"[A-Za-z0-9]{8,}")
_WORDS_OR_DIGITS = re.compile(r"\d+|[A-Z]{,15}|[A-Za-z][a-z]{,14}(?:[A-Z][a-z]{2,14})*")
EMAIL_ADDRESS = re.compile(r"[\w.%+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+")
_PERCENT_ESCAPE = re.compile(rb"%[0-9A-Fa-f]{2}")
_CUT_ESCAPE = re.compile(rb"%[0-9A-Fa-f]?\Z")
_NO_KEY = re.compile(r"\s|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-")


class KnownSecrets:
    """Finds echoes of any number of secrets, in time that does not grow with their number."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._few: list[bytes] = []
        self._sorted: list[bytes] = []
        self._heads: set[bytes] = set()
        self._longest = 0
        self._bytes: set[int] = set()
        # Finds the escape of any of those bytes. Most streams have none, and are never decoded.
        self._escape: re.Pattern[bytes] | None = None
        # Past the first few, a secret is looked up by the aligned words it must contain.
        self._by_word: dict[Literal["I", "Q"], dict[int, list[bytes]]] = {}

    def add(self, secret: str) -> None:
        if secret in self._seen or not is_distinctive(secret):
            return
        self._seen.add(secret)
        for form in spellings(secret):
            insort(self._sorted, form)
            self._heads.add(form[:_HEAD])
            self._longest = max(self._longest, len(form))
            if not self._bytes.issuperset(form):
                self._bytes.update(form)
                self._escape = None
            if len(self._few) < _FEW:
                self._few.append(form)
                continue
            kind: Literal["I", "Q"] = "Q" if len(form) >= 15 else "I"
            width = 8 if kind == "Q" else 4
            index = self._by_word.setdefault(kind, {})
            for end in range(len(form) - width + 1, len(form) + 1):
                word = memoryview(form[end - width : end]).cast(kind)[0]
                index.setdefault(word, []).append(form)

    def echoes(self, data: bytes, cut: bool = False) -> Iterator[Span]:
        if not self._seen:
            return
        yield from self._spelled(data, cut)
        if b"%" in data and self._may_escape_a_secret(data, cut):
            yield from percent_encoded(lambda decoded: self._spelled(decoded, cut), data)

    def _may_escape_a_secret(self, data: bytes, cut: bool) -> bool:
        if self._escape is None:
            codes = b"|".join(b"%02x" % byte for byte in sorted(self._bytes))
            self._escape = re.compile(b"%%(?i:%s)" % codes)
        return bool(self._escape.search(data)) or (cut and b"%" in data[-2:])

    def _spelled(self, data: bytes, cut: bool) -> Iterator[Span]:
        for start, end in places_of(self._candidates(data), data):
            if not (data[start:end].isdigit() and _in_number(data, start)):
                yield start, end
        if cut:
            yield from self._unfinished(data)

    def rest_at_start(self, data: bytes) -> Iterator[Span]:
        """Where the data begins in the middle of a secret, as an excerpt may."""
        for form in self._sorted if len(data) >= _HEAD else ():
            at = form.find(data[:_HEAD])
            if at > 0 and data.startswith(rest := form[at : at + len(data)]):
                yield 0, len(rest)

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
                    yield at, len(data)


class KnownWords:
    """Finds secrets that are short or plain, where they are no part of a stream's structure."""

    def __init__(self) -> None:
        self._patterns: list[re.Pattern[bytes]] = []

    def add(self, word: str, name: str = "") -> None:
        """The shortest could be anything, so they are found only after their `name`."""
        if not word or word in _LITERALS:
            return
        forms = b"|".join(map(re.escape, spellings(word) | {quote_plus(word).encode()}))
        if len(word) >= _SHORTEST_ALONE:
            self._patterns.append(re.compile(rb"(%s)%s" % (forms, _ENDS_VALUE)))
        elif name:
            label = rb"""\b(?i:%s)[\\"':= ]{1,8}""" % re.escape(name.encode(errors="replace"))
            self._patterns.append(re.compile(rb"%s(%s)%s" % (label, forms, _ENDS_VALUE)))

    def echoes(self, data: bytes) -> Iterator[Span]:
        for pattern in self._patterns:
            for found in pattern.finditer(data):
                at = found.start(1)
                is_number = found[1][:1].isdigit() and _in_number(data, at)
                if not is_number and not _STRUCTURE_BEFORE.search(data, max(0, at - 16), at):
                    yield found.span(1)


class KnownFields:
    """Finds a plain word or a number where JSON, or Python's repr, has it under its own key."""

    def __init__(self) -> None:
        self._patterns: dict[tuple[str, str], re.Pattern[bytes]] = {}

    def add(self, key: str, value: str) -> None:
        escaped = (re.escape(text.encode(errors="replace")) for text in (key, value))
        pattern = rb"""["']%s\\*["']: ?\\*["']?(%s)(?![\w.])""" % tuple(escaped)
        self._patterns[key, value] = re.compile(pattern)

    def echoes(self, data: bytes) -> Iterator[Span]:
        for pattern in self._patterns.values():
            yield from (found.span(1) for found in pattern.finditer(data))


def places_of(forms: Iterable[bytes], data: bytes) -> Iterator[Span]:
    for form in forms:
        at = data.find(form)
        while at >= 0:
            yield at, at + len(form)
            at = data.find(form, at + len(form))


def percent_encoded(find: Callable[[bytes], Iterable[Span]], data: bytes) -> Iterator[Span]:
    """What `find` finds once the data is decoded. Encoders differ in what they escape."""
    if spans := list(find(unquote_to_bytes(_CUT_ESCAPE.sub(b"", data)))):
        # Where each escape's byte is in the decoded data, in which it is two bytes shorter.
        escapes = [found.start() - 2 * n for n, found in enumerate(_PERCENT_ESCAPE.finditer(data))]
        for start, end in spans:
            yield start + 2 * bisect_left(escapes, start), end + 2 * bisect_left(escapes, end)


def is_email_address(value: str) -> bool:
    return "@" in value and bool(EMAIL_ADDRESS.fullmatch(value))


def looks_random(value: str) -> bool:
    """Whether it reads like a key, and unlike a word, a version, a model's name or a UUID."""
    if not _RANDOM_PART.search(value) or _NO_KEY.search(value):
        return False
    return not all(_WORDS_OR_DIGITS.fullmatch(part) for part in _RANDOM_PART.findall(value))


def is_distinctive(secret: str) -> bool:
    """A word or a small number turns up in honest text, and must not be erased there."""
    if not _SHORTEST <= len(secret) <= LONGEST or "***" in secret:
        return False
    word = secret.isalpha() and (secret.islower() or secret.isupper() or secret.istitle())
    return len(secret) >= _LONGEST_WORD or not (word or secret.isdigit())


def _in_number(data: bytes, at: int) -> bool:
    return bool(re.search(rb'(?:":|[,\[]) ?[-.\d]*\Z', data[max(0, at - 32) : at]))


def spellings(secret: str) -> set[bytes]:
    secret = secret.encode(errors="replace").decode()
    escaped = json.dumps(secret)[1:-1]
    lightly_escaped = json.dumps(secret, ensure_ascii=False)[1:-1]
    forms = {
        secret,
        escaped,
        escaped.replace("/", "\\/"),
        re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", escaped),
        json.dumps(escaped)[1:-1],
        lightly_escaped,
        json.dumps(lightly_escaped)[1:-1],
        secret.replace(" ", "+"),
        # Any other mix of escapes is found by decoding. This one is for a URL inside a URL.
        quote(secret, safe=""),
    }
    return {form.encode() for form in forms}
