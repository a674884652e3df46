"""Errors that are the user's to fix. A target's violation is a finding, never an exception."""

from collections.abc import Iterable


class HarnessError(Exception):
    """Shown as one message with no traceback; the exit status is 2."""


class UsageError(HarnessError):
    """An option or a setting is wrong."""


class InputError(HarnessError):
    """A file cannot be read."""

    def __init__(self, file: object, cause: str, place: str = "") -> None:
        super().__init__(f"{file}, {place}: {cause}" if place else f"{file}: {cause}")


class LimitError(HarnessError):
    """Input is past a stated limit of size or nesting."""


class TargetError(HarnessError):
    """The target cannot be reached, or refuses us."""


class DriverError(HarnessError):
    """A client's driver crashed, hung or broke the driver protocol."""


class Stopped(BaseException):
    """A signal ended the work, after its clean-up had run."""

    def __init__(self, number: int) -> None:
        self.exit_status = 128 + number


def unknown(what: str, word: str, valid: Iterable[str]) -> str:
    """Says that `word` is no valid `what`, and what is."""
    from difflib import get_close_matches

    choices = sorted(set(valid) - {word})
    spellings = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word.lower(), spellings, n=1):
        return f"unknown {what} {word!r}; did you mean {spellings[nearest[0]]!r}?"
    return f"unknown {what} {word!r}; choose from {', '.join(choices)}"
