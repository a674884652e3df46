"""Finds the likely places of a client's bug, by comparing a failing case with passing ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from stream_harness.model.trail import Place, Step, Trail

_MOST_PLACES = 6
_STACK_PLACES = 2
# Lines that are so near each other are told as one place.
_NEAR = 3
# What speaks against a step of the failing case, and how much.
_WENT_ANOTHER_WAY = 3
_IN_NO_PASSING_CASE = 2
_NOT_IN_THE_TWIN = 1
_TWIN_ALSO_WENT_ANOTHER_WAY = 0.2
_MORE_OFTEN = 0.01

Edge = tuple[str, int, int]


@dataclass
class Location:
    """`functions` are all that the failing case ran."""

    where: list[str] = field(default_factory=list)
    deprecated: str = ""
    functions: set[str] = field(default_factory=set)


def locate(failing: Trail, twins: Sequence[Trail], stopped: bool, passing: set[Edge]) -> list[str]:
    """`stopped` says that the client raised or hung. `passing` is what any passing case ran."""
    stack = failing.stack[:_STACK_PLACES] if stopped else []
    places = _distinct([*stack, *_suspects(failing, twins, passing)]) or _distinct(failing.stack)
    return [str(place) for place in places[:_MOST_PLACES]]


def _suspects(failing: Trail, twins: Sequence[Trail], passing: set[Edge]) -> list[Place]:
    """The functions that went most unlike the passing cases, each with its oddest lines."""
    scores: dict[Place, float] = defaultdict(float)
    for twin in twins:
        for step, score in _oddness(failing, twin, passing):
            scores[Place(step.file, step.line, step.function)] += score
    weights: dict[tuple[str, str], float] = defaultdict(float)
    for place, score in scores.items():
        weights[place.file, place.function] += score
    # A comprehension has a function of its own, which tells less than the line that holds it.
    named = (place for place in scores if not place.function.startswith("<"))
    return sorted(named, key=lambda place: (-weights[place.file, place.function], -scores[place]))


def _oddness(failing: Trail, twin: Trail, passing: set[Edge]) -> Iterator[tuple[Step, float]]:
    usual = {_edge(step): step.times for step in twin.ran}
    forks = {(file, line) for file, line, _ in usual.keys() - steps_in([failing])}
    for step in failing.ran:
        is_fork = (step.file, step.line) in forks
        if _edge(step) not in usual:
            yield step, _NOT_IN_THE_TWIN
            if is_fork:
                yield step, _WENT_ANOTHER_WAY
            if _edge(step) not in passing:
                yield step, _IN_NO_PASSING_CASE
        elif is_fork:
            yield step, _TWIN_ALSO_WENT_ANOTHER_WAY
        elif step.times > usual[_edge(step)]:
            yield step, _MORE_OFTEN


def _edge(step: Step) -> Edge:
    return step.file, step.line, step.next


def steps_in(trails: Iterable[Trail]) -> set[Edge]:
    return {_edge(step) for trail in trails for step in trail.ran}


def _distinct(places: list[Place]) -> list[Place]:
    """The first place of each function, and only then a second one, so that none is crowded out."""
    firsts: dict[tuple[str, str], Place] = {}
    seconds: dict[tuple[str, str], Place] = {}
    for place in places:
        function = place.file, place.function
        if abs(firsts.setdefault(function, place).line - place.line) > _NEAR:
            seconds.setdefault(function, place)
    return [*firsts.values(), *seconds.values()]
