"""Finds the reading of a report that is kindest to the application."""

from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from typing import Any

from stream_harness.rules.exchange import Exchange
from stream_harness.rules.sameness import shared_length
from stream_harness.rules.shown.deliveries import arrivals
from stream_harness.rules.shown.field_guess import (
    FieldGuess,
    Piece,
    fit,
    item_guesses,
    text_guesses,
)


class Fit(IntEnum):
    """From the best to the worst."""

    WHOLE = auto()
    # All that was shown is right, but more was delivered.
    BEGINNING = auto()
    # Events that were delivered again were shown again.
    REPEATED = auto()
    # What was delivered once was shown twice.
    DOUBLED = auto()
    GAPS = auto()
    # Mostly the stream's items, with some that it never held.
    FOREIGN = auto()
    UNKNOWN = auto()


def owed(guess: FieldGuess) -> list[Piece]:
    return [piece for piece in guess.pieces if piece.arrival.standing != "repeat"]


def is_optional(piece: Piece) -> bool:
    return piece.arrival.standing != "new" or piece.arrival.ends_stream


def _fit(guess: FieldGuess, is_text: bool) -> Fit:
    shown = guess.shown
    once = [(piece.code, is_optional(piece)) for piece in owed(guess)]
    whole, begun = fit(shown, once)
    if whole and (shown or not any(code for code, _ in once)):
        return Fit.WHOLE
    if begun:
        return Fit.BEGINNING
    if fit(shown, ((piece.code, is_optional(piece)) for piece in guess.pieces))[1]:
        return Fit.REPEATED
    twice = (step for code, optional in once for step in ((code, optional), (code, True)))
    if fit(shown, twice)[0] or is_doubled("".join(code for code, may in once if not may), shown):
        return Fit.DOUBLED
    if fit(shown, ((piece.code, True) for piece in guess.pieces))[0]:
        return Fit.GAPS
    codes = {piece.code for piece in guess.pieces}
    mostly = not is_text and 2 * sum(code in codes for code in shown) > len(shown)
    return Fit.FOREIGN if mostly else Fit.UNKNOWN


def is_doubled(right: Sequence[Any], shown: Sequence[Any]) -> bool:
    """Whether `shown` is `right` with one stretch said again."""
    same, extra = shared_length(right, shown), len(shown) - len(right)
    return 0 < extra <= same and shown[same:] == right[same - extra :]


def _readings(streams: list[Exchange]) -> Iterator[list[Exchange]]:
    """An application may also start afresh whenever its stream does."""
    yield streams
    restarts = [
        index
        for index, stream in enumerate(streams)
        if stream.delivered.fingerprints and not stream.is_resume
    ]
    if len(restarts) > 1:
        yield streams[restarts[-1] :]


def diagnose(streams: list[Exchange], shown: str | list[Any]) -> tuple[Fit, FieldGuess | None]:
    best: tuple[Fit, FieldGuess | None] = Fit.UNKNOWN, None
    for reading in _readings(streams):
        arrived = list(arrivals(reading))
        is_text = isinstance(shown, str)
        guesses = (
            text_guesses(arrived, shown) if isinstance(shown, str) else item_guesses(arrived, shown)
        )
        if not arrived and not (shown.strip() if isinstance(shown, str) else shown):
            return Fit.WHOLE, None
        for guess in guesses:
            if (found := _fit(guess, is_text)) < best[0]:
                best = found, guess
            if found is Fit.WHOLE:
                return best
    return best
