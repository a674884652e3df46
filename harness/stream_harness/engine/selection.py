"""`-k`: words joined by and, or, not and parentheses, each matched as part of a case's name."""

import re
from collections.abc import Callable, Container
from itertools import chain, count

from stream_harness.model.errors import UsageError

Select = Callable[[str], bool]
_MOST_NESTED = 100


def everything(name: str) -> bool:
    return True


def as_word(name: str) -> str:
    """A user's name for something, as `-k` can take it."""
    return re.sub(r"[\s()]", "_", name)


def unused(name: str, taken: Container[str]) -> str:
    """Cases are kept by name, so of two with one name, one would be lost."""
    numbered = (f"{name}-{number}" for number in count(2))
    return next(candidate for candidate in chain([name], numbered) if candidate not in taken)


def selection(expression: str | None) -> Select:
    tokens = re.findall(r"[()]|[^\s()]+", expression or "")[::-1]
    if not tokens:
        return everything
    if tokens.count("(") + tokens.count("not") > _MOST_NESTED:
        raise UsageError(f"-k has over {_MOST_NESTED} of `(` and `not`")

    def take(word: str) -> bool:
        return tokens[-1:] == [word] and bool(tokens.pop())

    def joined(word: str, part: Callable[[], Select], combine: Callable[..., bool]) -> Select:
        parts = [part()]
        while take(word):
            parts.append(part())
        return lambda name: combine(part(name) for part in parts)

    def either() -> Select:
        return joined("or", lambda: joined("and", single, all), any)

    def single() -> Select:
        if take("not"):
            inner = single()
            return lambda name: not inner(name)
        if take("("):
            inner = either()
            if take(")"):
                return inner
        elif tokens and tokens[-1] not in ("and", "or", ")"):
            word = tokens.pop().lower()
            return lambda name: word in name.lower()
        raise UsageError(f"-k {expression!r} is not a valid expression")

    select = either()
    if tokens:
        raise UsageError(f"-k {expression!r}: join words with and, or, not")
    return select
