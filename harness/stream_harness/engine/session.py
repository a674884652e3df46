"""Runs any work that fills a tally, and concludes it even if it is stopped half way."""

from collections.abc import Callable, Coroutine
from typing import Any

from stream_harness.engine import loop
from stream_harness.engine.conclusion import Concluder, Conclusion
from stream_harness.model.errors import HarnessError, Stopped
from stream_harness.model.settings import Settings
from stream_harness.results.tally import Tally

Work = Callable[[Tally], Coroutine[Any, Any, None]]


def conduct(
    settings: Settings, work: Work, on_case: Callable[[Tally], None] = lambda tally: None
) -> tuple[Conclusion, int]:
    """Returns the conclusion and the exit status."""
    concluder = Concluder(settings)
    tally = Tally(concluder.redactor, on_case)
    try:
        loop.run(work(tally))
    except Stopped as stopped:
        return concluder.conclude(tally, complete=False), stopped.exit_status
    except HarnessError as error:
        raise HarnessError(concluder.redactor.text(str(error))) from None
    conclusion = concluder.conclude(tally)
    return conclusion, conclusion.result.exit_status
