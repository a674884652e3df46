"""The filler of scrubbed text.

Deltas add up, however a stream is cut and resumed, only if a character's filler depends on that
character alone. So that this is no cipher, all characters of one width share one filler, except a
few that are marked because texts would otherwise stop being different.
"""

from collections import Counter
from collections.abc import Iterable

# By width in UTF-8: the common filler, then the marks.
_FILLERS = {1: "xowm", 2: "éñüç", 3: "あいうえ", 4: "😀"}
# What JSON escapes with one letter, what redaction left, and bytes that are not UTF-8.
_KEPT = frozenset('"\\/*¤⤤𤤤')
_MAX_MARKED = 10
_MAX_TRIES = 200


class ScrubCharacters(dict[int, str]):
    """A table for `str.translate`."""

    def __missing__(self, code: int) -> str:
        self[code] = filler = _choices(chr(code))[0]
        return filler

    def tell_apart(self, groups: Iterable[Iterable[str]], counts: Counter[str]) -> None:
        """Marks the rarest characters that keep the texts of each group different."""
        marked: set[str] = set()
        parted: list[tuple[str, str]] = []
        tries = 0
        for group in groups:
            by_filler: dict[str, str] = {}
            for text in group:
                twin = by_filler.setdefault(text.translate(self), text)
                if twin == text:
                    continue
                tries += 1
                if len(marked) == _MAX_MARKED or tries > _MAX_TRIES:
                    return
                differing = {c for a, b in zip(twin, text, strict=True) if a != b for c in (a, b)}
                rarest = sorted(differing - marked, key=lambda c: (counts[c], c))[:_MAX_MARKED]
                if character := self._mark(rarest, [*parted, (twin, text)]):
                    marked.add(character)
                    parted.append((twin, text))
                    by_filler = {t.translate(self): t for t in (*by_filler.values(), text)}

    def _mark(self, characters: list[str], pairs: list[tuple[str, str]]) -> str | None:
        for character in characters:
            choices = _choices(character)
            # The least used mark first, which leaves later texts the best chance to differ.
            for mark in sorted(choices[1:], key=list(self.values()).count):
                self[ord(character)] = mark
                if all(a.translate(self) != b.translate(self) for a, b in pairs):
                    return character
            self[ord(character)] = choices[0]
        return None


def is_kept(character: str) -> bool:
    return character < " " or character in _KEPT or "\ud800" <= character <= "\udfff"


def _choices(character: str) -> str:
    return character if is_kept(character) else _FILLERS[len(character.encode())]
