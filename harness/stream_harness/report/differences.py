"""Marks the words in which two texts differ."""

import re
from difflib import SequenceMatcher

# A piece of text, and its class on the page.
Piece = tuple[str, str]

_WORD = re.compile(r"\w+|.", re.DOTALL)
# Comparing takes quadratic time, so a longer stretch is marked whole.
_MOST_WORDS = 600
# Texts with less in common are different sentences, and marks would only distract.
_LEAST_SHARED = 0.4
_CONTEXT = 80
_LONGEST_MARK = 600


def differences(expected: str, seen: str) -> tuple[list[Piece], list[Piece]]:
    """The pieces of each text. The middle of a long stretch is left out."""
    old, new = _WORD.findall(expected), _WORD.findall(seen)
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    old_middle, new_middle = old[start : len(old) - end], new[start : len(new) - end]
    stretches = [(old[:start], new[:start])]
    if max(len(old_middle), len(new_middle)) > _MOST_WORDS:
        stretches.append((old_middle, new_middle))
    else:
        steps = SequenceMatcher(None, old_middle, new_middle, autojunk=False).get_opcodes()
        stretches += [(old_middle[a:b], new_middle[c:d]) for _, a, b, c, d in steps]
    stretches.append((old[len(old) - end :], new[len(new) - end :]))

    texts = [("".join(before), "".join(after)) for before, after in stretches]
    shared = sum(len(before) for before, after in texts if before == after)
    if shared < _LEAST_SHARED * min(len(expected), len(seen)) or not (expected and seen):
        return _shortened(expected, "", _LONGEST_MARK), _shortened(seen, "", _LONGEST_MARK)
    left: list[Piece] = []
    right: list[Piece] = []
    for before, after in texts:
        if before == after:
            left += _shortened(before, "", _CONTEXT)
            right += _shortened(after, "", _CONTEXT)
        else:
            left += _shortened(before, "gone", _LONGEST_MARK)
            right += _shortened(after, "added", _LONGEST_MARK) or [("", "gap")]
    return left, right


def _shared_start(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (before, after) in pairs if before != after), min(len(old), len(new)))


def _shortened(text: str, kind: str, edge: int) -> list[Piece]:
    if len(text) <= 3 * edge:
        return [(text, kind)] if text else []
    skipped = f"{len(text) - 2 * edge:,} characters"
    return [(text[:edge], kind), (skipped, "skip"), (text[-edge:], kind)]
