"""What the first run of each job showed, which decides what else is tried with it."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from stream_harness.engine.server.cases import AFTER_RUN
from stream_harness.model.jsonvalue import dump
from stream_harness.model.scenario import Job
from stream_harness.model.trace import (
    Data,
    End,
    Message,
    Reader,
    Record,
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
    traits: set[str]
    # The trace that holds it, and the name of its witness there.
    records: Sequence[Record]
    witness: str
    # What a failed run said.
    failure: str = ""
    why_no_other_run: str = ""

    @property
    def refuses_old_cursors(self) -> bool:
        """Whether the readers that came after this run were turned away from some cursor."""
        readers = {
            each.name
            for each in self.records
            if type(each) is Reader and each.case.endswith(AFTER_RUN)
        }
        conns = {
            each.conn for each in self.records if type(each) is Request and each.reader in readers
        }
        answers = (each for each in self.records if type(each) is Response and each.conn in conns)
        return any(400 <= answer.status < 429 for answer in answers)

    def copy_into(self, recorder: Recorder, name: str = "control") -> None:
        """Puts the witness's stream in another trace, to show what the job does undisturbed."""
        recorder.add(Reader(name, "control"))
        conns: dict[int, int] = {}
        for record in self.records:
            if isinstance(record, Request) and record.reader == self.witness:
                conns[record.conn] = recorder.next_conn()
                recorder.add(replace(record, conn=conns[record.conn], t=0, reader=name))
            elif isinstance(record, Response | Data | Message | End) and record.conn in conns:
                recorder.add(replace(record, conn=conns[record.conn], t=0))


class History:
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
