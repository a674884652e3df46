"""What the embedded server plays: golden traces, or streams that a scenario writes out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache

from stream_harness.model.jsonvalue import UNREADABLE, dump, parse_object
from stream_harness.model.scenario import StreamEvent
from stream_harness.peers.embedded.golden import golden_folder
from stream_harness.protocols.base import Event
from stream_harness.protocols.langgraph.events import EVENTS
from stream_harness.protocols.langgraph.grammar import BEGINNINGS
from stream_harness.protocols.langgraph.runs import RUNS
from stream_harness.protocols.registry import Profiles
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.server.state import stored_state
from stream_harness.traces.files import read_trace

DEFAULT_ASSISTANT = "agent"
# It begins with a literal, so it rules most texts out far faster than the whole pattern.
_UUID_MIDDLE = re.compile(rb"-[0-9a-f]{4}-")
_UUID_HEAD = re.compile(rb"[0-9a-f]{8}(?=(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


class Template:
    """Text whose UUIDs are new in every run, yet still agree with each other."""

    def __init__(self, text: bytes) -> None:
        self._pieces = _UUID_HEAD.split(text) if _UUID_MIDDLE.search(text) else [text]

    def fill(self, token: bytes) -> bytes:
        return token.join(self._pieces)


@lru_cache
def _template_of_scope(scope: tuple[str, ...]) -> Template:
    return Template("|".join(scope).encode())


@dataclass(slots=True)
class GraphStep:
    at: float
    kind: str
    scope: Template
    content: Template

    @classmethod
    def of(cls, at: float, kind: str, scope: tuple[str, ...], content: bytes) -> "GraphStep":
        return cls(at, kind, _template_of_scope(scope), Template(content))


@dataclass(frozen=True)
class Turn:
    """One run. A script's later turns are played as answers to its interrupts."""

    steps: list[GraphStep]
    state: Template


@dataclass
class GraphScript:
    events: list[Turn] = field(default_factory=list)
    # Run streams, with subgraphs and without.
    parts: dict[bool, list[Turn]] = field(default_factory=dict)


@cache
def golden_names() -> list[str]:
    return sorted(path.stem for path in golden_folder().glob("*.jsonl"))


@cache
def golden_script(name: str) -> GraphScript:
    evidence = Evidence(read_trace(golden_folder() / f"{name}.jsonl"), Profiles([EVENTS, RUNS]))
    script = GraphScript()
    for source in evidence.sources:
        if witness := source.witness:
            if source.surface.name == "events":
                script.events = [_turn(evidence, witness, run) for run in _runs(witness)]
            elif source.surface.name == "run-stream":
                nested = bool(parse_object(witness.request.body).get("stream_subgraphs"))
                turn = _turn(evidence, witness, list(witness.sent.events))
                script.parts.setdefault(nested, []).append(turn)
    return script


def _runs(witness: Exchange) -> Iterator[list[Event]]:
    run: list[Event] = []
    for event in witness.sent.events:
        if run and event.kind == "lifecycle" and not event.scope:
            if parse_object(event.content).get("event") in BEGINNINGS:
                yield run
                run = []
        run.append(event)
    yield run


def _turn(evidence: Evidence, witness: Exchange, events: list[Event]) -> Turn:
    stored = stored_state(evidence, witness, events[-1].t)
    steps = [
        GraphStep.of(event.t - events[0].t, event.kind, event.scope, event.content)
        for event in events
    ]
    return Turn(steps, Template(dump({} if stored is UNREADABLE else stored).encode()))


def written_script(stream: Sequence[StreamEvent]) -> GraphScript:
    """The same events in every profile, between the ones that open and close a run."""

    def step(event: StreamEvent) -> GraphStep:
        content = dump(event.data) if event.text is None else event.text
        return GraphStep.of(0, event.event, event.namespace, content.encode())

    snapshots = [event.data for event in stream if event.event == "values" and not event.namespace]
    stored = {"values": snapshots[-1] if snapshots else {}, "next": [], "tasks": []}
    state = Template(dump(stored).encode())
    running, completed = (
        step(StreamEvent("lifecycle", {"event": status, "graph_name": "written"}))
        for status in ("running", "completed")
    )
    steps = [step(event) for event in stream]
    flat = [played for played, event in zip(steps, stream, strict=True) if not event.namespace]
    metadata = step(StreamEvent("metadata", {}))
    return GraphScript(
        [Turn([running, *steps, completed], state)],
        {True: [Turn([metadata, *steps], state)], False: [Turn([metadata, *flat], state)]},
    )
