"""Writes the reference pages that come from the program's own registries: `make docs`."""

from dataclasses import fields
from inspect import cleandoc
from pathlib import Path

from stream_harness.faults.base import Fault
from stream_harness.faults.registry import AIM_KEYS, FAULTS
from stream_harness.model.settings import Settings
from stream_harness.report.reference import TABLES, keys_of
from stream_harness.rules.catalogue import RULES

HERE = Path(__file__).parent
# What follows this line in a page is replaced.
MARK = "<!-- The rest of this page is written by `make docs`. -->"


def table(rows):
    head, *body = ([cell.replace("|", "\\|") for cell in row] for row in rows)
    lines = [head, ["---"] * len(head), *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def coded(rows):
    return table([rows[0], *((f"`{name}`", *rest) for name, *rest in rows[1:])])


def rules():
    for rule in RULES:
        yield f"## {rule.name}"
        yield f"Judges: {rule.side}. Level: {rule.level}."
        yield rule.holds
        yield f"- Why it matters: {rule.why}\n- The usual fix: {rule.mend}"


def faults():
    yield "## Aiming"
    yield coded([("Key", "Meaning"), *keys_of(Fault)])
    for name, fault in FAULTS.items():
        yield f"## {name}"
        yield cleandoc(fault.__doc__)
        kinds = {"sse": "SSE", "ndjson": "JSON Lines", "websocket": "a WebSocket"}
        if not fault().transports:
            yield "It hits the server, so it needs [`--deploy`](deploys.md)."
        elif unfit := [words for kind, words in kinds.items() if kind not in fault().transports]:
            yield f"With its defaults, it does not apply to {' or '.join(unfit)}."
        if own := [row for row in keys_of(fault) if row[0] not in AIM_KEYS]:
            yield coded([("Key", "Meaning"), *own])


def scenarios():
    yield coded(TABLES["scenarios"]())


def options():
    rows = [
        (
            f"--{one.name.replace('_', '-')} {one.metadata['metavar']}".strip(),
            one.metadata["help"] + (f" Default: `{one.default}`." if one.default else ""),
        )
        for one in fields(Settings)
    ]
    yield coded([("Option", "Meaning"), *rows])


def pages():
    for section in (rules, faults, scenarios, options):
        path = HERE / f"{section.__name__}.md"
        written = path.read_text("utf-8").partition(MARK)[0]
        yield path, written + "\n\n".join((MARK, *section())) + "\n"


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text, "utf-8")
