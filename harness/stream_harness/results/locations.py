"""Finds the likely places of a client's bug, by comparing a failing case with passing ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stream_harness.model.trail import Place, Step, Trail

_STACK_PLACES = 3
_MOST_PLACES = 6
_PLACES_IN_A_FUNCTION = 3
# Lines that are so near each other are told as one place.
_NEAR = 4


@dataclass
class Location:
    """`functions` are all that the failing case ran, and `suspects` those that hold its places."""

    where: list[str] = field(default_factory=list)
    deprecated: str = ""
    functions: set[str] = field(default_factory=set)
    suspects: set[str] = field(default_factory=set)


def locate(failing: Trail, passing: Sequence[Trail], stopped: bool) -> Location:
    """`passing` has the nearest twin first. `stopped` says that the client raised or hung."""
    unusual = _unusual_steps(failing, passing)
    places = list(failing.stack[:_STACK_PLACES]) if stopped else []
    places = _distinct([*places, *_places_of(unusual, passing)]) or failing.stack[:_STACK_PLACES]
    return Location(
        where=[str(place) for place in places[:_MOST_PLACES]],
        deprecated=failing.deprecated,
        functions={step.function for step in failing.ran},
        suspects={step.function for step in unusual},
    )


def _unusual_steps(failing: Trail, passing: Sequence[Trail]) -> list[Step]:
    """Those that no passing case took, or else those that it took more often than its twin."""
    if not passing:
        return []
    usual = {_edge(step) for trail in passing for step in trail.ran}
    twins = {_edge(step): step.times for step in passing[0].ran}
    return [step for step in failing.ran if _edge(step) not in usual] or [
        step for step in failing.ran if step.times > twins.get(_edge(step), 0)
    ]


def _edge(step: Step) -> tuple[str, int, int]:
    return step.file, step.line, step.next


def _places_of(steps: list[Step], passing: Sequence[Trail]) -> Iterator[Place]:
    """The new line that a step leads to, or else the line that decided otherwise than usual."""
    usual = {(step.file, step.line) for trail in passing for step in trail.ran}
    for step in steps:
        is_new = step.next and (step.file, step.next) not in usual
        yield Place(step.file, step.next if is_new else step.line, step.function)


def _distinct(places: list[Place]) -> list[Place]:
    kept: list[Place] = []
    for place in places:
        beside = [k.line for k in kept if (k.file, k.function) == (place.file, place.function)]
        is_near = any(abs(place.line - line) <= _NEAR for line in beside)
        if not is_near and len(beside) < _PLACES_IN_A_FUNCTION:
            kept.append(place)
    return kept
