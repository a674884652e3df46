"""The signals that end a command, after its clean-up."""

import signal
from threading import current_thread, main_thread

from stream_harness.model.errors import Stopped

_HANG_UP = getattr(signal, "SIGHUP", None)


def stop_signals() -> list[int]:
    if current_thread() is not main_thread():
        return []
    numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    # `nohup` asks for hang-ups to be ignored.
    if _HANG_UP and signal.getsignal(_HANG_UP) is not signal.SIG_IGN:
        numbers.append(_HANG_UP)
    return numbers


def is_hang_up(number: int) -> bool:
    return number == _HANG_UP


def on_repeat(number: int) -> None:
    """A second Ctrl-C does not wait for the clean-up. A closing terminal hangs up twice unasked."""
    signal.signal(number, signal.SIG_IGN if is_hang_up(number) else signal.SIG_DFL)


def raise_on_signals() -> None:
    """Outside an event loop too, a signal unwinds the stack, so that no draft stays behind."""

    def stop(number: int, frame: object) -> None:
        on_repeat(number)
        raise Stopped(number)

    for number in stop_signals():
        signal.signal(number, stop)
