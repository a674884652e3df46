"""The jobs that a user asks for: one by --assistant and --input, or a workload of several."""

import json
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from stream_harness.engine.selection import unused
from stream_harness.model.documents import read_bytes, read_document
from stream_harness.model.errors import InputError, UsageError
from stream_harness.model.jsonvalue import dump
from stream_harness.model.scenario import Job, Workload
from stream_harness.model.settings import Settings

# The name of a job in a protocol that has no assistants.
UNNAMED = "stream"


def jobs_in(settings: Settings) -> list[Job]:
    """Without a workload there is one job, even if the options say nothing of it."""
    input = json_option("--input", settings.input)
    if not settings.workload:
        return [Job(settings.assistant or "", input)]
    if settings.assistant or settings.input:
        raise UsageError("give --workload, or --assistant and --input, not both")
    path = Path(settings.workload)
    jobs = read_document(path, Workload).runs
    if not jobs:
        raise InputError(path, "it lists no run", "runs")
    return [replace(job, golden=job.golden and str(path.parent / job.golden)) for job in jobs]


def completed(jobs: list[Job], settings: Settings) -> list[Job]:
    """The jobs with distinct names, and with what --golden and --respond say of them."""
    respond = json_option("--respond", settings.respond)
    named: dict[str, Job] = {}
    for number, job in enumerate(jobs, 1):
        name = job.name or job.assistant or UNNAMED
        name = unused(f"{name}-{number}", named) if name in named else name
        golden = job.golden or _golden_for(settings.golden, name)
        answer = respond if job.respond is None else job.respond
        named[name] = replace(job, name=name, golden=golden, respond=answer)
    return list(named.values())


def _golden_for(option: str | None, name: str) -> str:
    if option and Path(option).is_dir():
        path = Path(option) / f"{name}.jsonl"
        return str(path) if path.exists() else ""
    return option or ""


def json_option(flag: str, text: str | None) -> Any:
    if text is None:
        return None
    content = read_bytes(Path(text[1:])) if text.startswith("@") else text
    try:
        value = json.loads(content)
        # Half of a surrogate pair parses, but cannot be sent.
        dump(value)
        return value
    except (ValueError, RecursionError) as error:
        if text.startswith("@"):
            raise InputError(text[1:], f"it is not JSON: {error}") from None
        raise UsageError(f"{flag} is not JSON: {error}") from None
