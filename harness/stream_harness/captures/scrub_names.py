"""Stand-ins for keys, ids and numbers: as long as the original, and each different."""

import re
from collections import Counter
from collections.abc import Iterable
from string import ascii_lowercase

from stream_harness.captures.scrub_characters import is_kept

# By width in UTF-8. Each begins with the common filler of that width.
_ALPHABETS = {
    1: "x" + ascii_lowercase.replace("x", ""),
    2: "éàáâãäåæçèêëìíîï",
    3: "あいうえおかきくけこさしすせそ",
    4: "😀😁😂😃😄😅😆😇",
}
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SEPARATORS = re.compile(r"[:|/,]")
_NUMBER = re.compile(r"(-?)(\d*)(?:(\.)(\d*?)(0*))?((?:[eE][+-]?\d*)?)")
_MOST_TRIES = 100


class NameStandIns:
    """Stand-ins are handed out in order, so they tell nothing of what they replace."""

    def __init__(self, words: Iterable[str]) -> None:
        self._kept = set(words)
        self._given: dict[str, str] = {}
        self._digits: dict[tuple[str, str], str] = {}
        self._taken: Counter[object] = Counter()

    def keep(self, *texts: str) -> None:
        """A name that stays in one place, such as a URL or a namespace, must stay in all."""
        self._kept.update(texts, _SEPARATORS.split("|".join(texts)))

    def is_kept(self, name: str) -> bool:
        return name in self._kept or bool(_UUID.fullmatch(name))

    def name(self, name: str) -> str:
        if self.is_kept(name):
            return name
        if name not in self._given:
            alphabets = tuple(c if is_kept(c) else _ALPHABETS[len(c.encode())] for c in name)
            candidates = (self._next(alphabets) for _ in range(_MOST_TRIES))
            free = (candidate for candidate in candidates if candidate not in self._kept)
            self._given[name] = next(free, None) or self._next(alphabets)
        return self._given[name]

    def number(self, literal: str) -> str | None:
        """None for what is no number. One digit stays, and 2.50 still equals 2.5."""
        if not (parts := _NUMBER.fullmatch(literal)) or literal[:1] in ".eE":
            return None
        sign, whole, point, fraction, zeros, exponent = parts.groups("")
        if len(whole) > 1:
            whole = self._other_digits(whole, first="123456789", last="0123456789")
        if fraction:
            fraction = self._other_digits(fraction, first="0123456789", last="123456789")
        return "".join((sign, whole, point, fraction, zeros, exponent))

    def _other_digits(self, digits: str, first: str, last: str) -> str:
        if (digits, last) not in self._digits:
            alphabets = (first, *["0123456789"] * (len(digits) - 2), last)[-len(digits) :]
            self._digits[digits, last] = self._next(alphabets)
        return self._digits[digits, last]

    def _next(self, alphabets: tuple[str, ...]) -> str:
        """Counts like an odometer, with an alphabet for each wheel."""
        serial = self._taken[alphabets]
        self._taken[alphabets] += 1
        wheels = []
        for alphabet in reversed(alphabets):
            serial, place = divmod(serial, len(alphabet))
            wheels.append(alphabet[place])
        return "".join(reversed(wheels))
