"""What the first run of each job showed, which decides what else is tried with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from stream_harness.engine.server.cases import AFTER_RUN
from stream_harness.engine.server.readers import ReaderPool
from stream_harness.model.jsonvalue import dump
from stream_harness.model.scenario import Job
from stream_harness.model.trace import (
    Data,
    End,
    Message,
    Reader,
    Recorder,
    Request,
    Response,
    RunOutcome,
)
from stream_harness.protocols.base import Surface


@dataclass(frozen=True)
class FirstRun:
    surface: Surface
    outcome: RunOutcome
    seconds: float
    events: int
    traits: frozenset[str]
    # Its readers, the name of its witness among them, and the length of their trace at its end.
    pool: ReaderPool
    witness: str
    records_at_end: int
    # What a failed run said.
    failure: str = ""
    why_no_other_run: str = ""

    @property
    def refuses_old_cursors(self) -> bool:
        """Whether the readers that came after this run were turned away from some cursor."""
        records = self.pool.records
        readers = {probe.name for probe in self.pool.probes if probe.case.endswith(AFTER_RUN)}
        conns = {each.conn for each in records if type(each) is Request and each.reader in readers}
        answers = (each for each in records if type(each) is Response and each.conn in conns)
        return any(400 <= answer.status < 429 for answer in answers)

    def copy_into(self, recorder: Recorder, name: str = "control") -> None:
        """Puts the witness's stream in another trace, to show what the job does undisturbed."""
        self._copy(recorder, Reader(name, "control"), lambda t: 0)

    def copy_as_witness(self, recorder: Recorder, name: str, case: str, since: float) -> None:
        """The same with its times, which then count from `since` on the wall clock."""
        offset = self.pool.recorder.began - since
        self._copy(recorder, Reader(name, "witness", case), lambda t: round(t + offset, 6))

    def _copy(self, recorder: Recorder, reader: Reader, time_of: Callable[[float], float]) -> None:
        recorder.add(reader)
        conns: dict[int, int] = {}
        for record in self.pool.records[: self.records_at_end]:
            if isinstance(record, Request) and record.reader == self.witness:
                conn = conns[record.conn] = recorder.next_conn()
                recorder.add(replace(record, conn=conn, t=time_of(record.t), reader=reader.name))
            elif isinstance(record, Response | Data | Message | End) and record.conn in conns:
                recorder.add(replace(record, conn=conns[record.conn], t=time_of(record.t)))


class RunHistory:
    def __init__(self) -> None:
        self._runs: dict[tuple[str, str], list[FirstRun]] = {}

    def add(self, job: Job, run: FirstRun) -> None:
        self._runs.setdefault(_key(job), []).append(run)

    def note_failure_to_start(self, job: Job) -> None:
        self._runs.setdefault(_key(job), [])

    def was_tried(self, job: Job) -> bool:
        return _key(job) in self._runs

    def of(self, job: Job) -> list[FirstRun]:
        return self._runs.get(_key(job), [])

    def has_succeeded(self, job: Job) -> bool:
        return any(run.outcome == "succeeded" for run in self.of(job))

    def success_of(self, job: Job, surface: Surface) -> FirstRun | None:
        """A run that succeeded, on this surface if there is one."""
        successes = [run for run in self.of(job) if run.outcome == "succeeded"]
        return max(successes, key=lambda run: run.surface is surface, default=None)

    def successes_on(self, surface: Surface) -> list[FirstRun]:
        runs = (run for runs in self._runs.values() for run in runs)
        return [run for run in runs if run.surface is surface and run.outcome == "succeeded"]

    def traits_of(self, job: Job) -> set[str]:
        return {trait for run in self.of(job) for trait in run.traits}

    def longest(self, jobs: Sequence[Job]) -> Job:
        """The job whose successful run had the most events, or else the first."""

        def length(job: Job) -> int:
            runs = self.of(job)[:1]
            return max((run.events for run in runs if run.outcome == "succeeded"), default=0)

        return max(jobs, key=length)

    def failures(self) -> list[str]:
        """What each job's runs said, if not one of them did anything but fail."""
        runs = [(name, run) for (name, _), runs in self._runs.items() for run in runs]
        if any(run.outcome != "failed" for _, run in runs):
            return []
        return list(dict.fromkeys(f"{name}: {run.failure}" for name, run in runs))


def _key(job: Job) -> tuple[str, str]:
    """The samples of two profiles can have the same name."""
    return job.name, dump(job.input)
