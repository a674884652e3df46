"""Keeps a client's own retries on a real server inside the budget of runs."""

from collections.abc import Sequence

from stream_harness.engine.client.cases import Case
from stream_harness.engine.target import Target
from stream_harness.model.trace import FaultSpec, Record, Request, Response

# No client retries a 403.
_REFUSAL: FaultSpec = {"fault": "status", "code": 403, "request": "*"}


class RunAllowance:
    """Counts each request of one case that could start a run, and refuses those over the budget."""

    def __init__(self, case: Case, target: Target, records: Sequence[Record]) -> None:
        self._side, self._target, self._records = case.api_call.side, target, records
        # The case's own run was taken from the budget before it began.
        self._paid_for = 1 if self._side.needs_a_run(case) else 0
        self._let_through: set[int] = set()
        self.was_exceeded = False

    def faults_for(self, request: Request) -> list[FaultSpec]:
        if self._target.embedded or not self._side.could_start_run(request):
            return []
        # What a fault answered never reached the server.
        self._let_through -= {
            record.conn for record in self._records if type(record) is Response and record.injected
        }
        if len(self._let_through) >= self._paid_for:
            if not self._target.take_run():
                self.was_exceeded = True
                return [_REFUSAL]
            self._paid_for += 1
        self._let_through.add(request.conn)
        return []
