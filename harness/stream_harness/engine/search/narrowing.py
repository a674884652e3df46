"""Chooses which amount to try next, between one that held and one that failed."""

from math import isqrt

# People set limits at round numbers.
_ROUND: list[int] = sorted(
    {2**power for power in range(7, 25)}
    | {digit * 10**power for digit in (1, 2, 5) for power in range(2, 8)}
)
# The other events of a stream count towards a limit too, and move it by so much at most.
_NEAR = 8


def next_amount(held: int, failed: int, precision: int = 1) -> int:
    """Small amounts are cheap to try, so the middle is the geometric one."""
    middle = isqrt(held * failed) if failed > 2 * held + 2 else (held + failed) // 2
    round_ones = [amount for amount in _ROUND if held < amount < failed]
    if round_ones:
        return min(round_ones, key=lambda amount: abs(amount - middle))
    beside_them = (
        beside
        for distance in (precision, max(precision, _NEAR))
        for amount in _ROUND
        for beside in (amount + distance, amount - distance)
    )
    return next((amount for amount in beside_them if held < amount < failed), middle)
