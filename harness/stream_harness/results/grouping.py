"""Decides which findings one patch would fix."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import combinations

from stream_harness.model.verdict import Finding
from stream_harness.results.causes import rank

# Two findings have the same code, or the same cases, if they share so much of all that they have.
_SAME_CODE = 0.6
_SAME_CASES = 0.6
# And they are about the same events if so many of the one's are the other's too.
_SAME_EVENTS = 0.5
# One call is built on another if it runs so much of the other's code.
_BUILT_ON = 0.9
# Findings are compared in pairs. Past so many, only equal symptoms are told together.
_MOST_COMPARED = 400
# One bug of an endpoint shows under several of these, by when its reader happened to come back.
_SERVER_FAMILIES = {
    "a resume loses events": (
        *("resume-complete/lost*", "resume-complete/ended-early", "resume-complete/empty-resume"),
        *("disconnect/lost-while-away", "disconnect/unfinished"),
        # The witness attaches by a resume too, so it lacks what the others are blamed for having.
        "replay-stable/extra-event*",
    ),
    "a resume is refused": ("resume-complete/*refused*", "disconnect/refused"),
}


@dataclass
class Clues:
    """What is known of a finding, besides what it reports."""

    finding: Finding
    # The change that its symptom calls for. Empty if the symptom could have any cause.
    remedy: str
    # The client's functions that its smallest case ran.
    functions: Set[str]
    # The scripted cases with a fault that showed it, without the names of their calls.
    titles: Set[str]
    # The events that it quoted in any case, each with its run.
    events: Set[str]

    @property
    def symptom(self) -> str:
        return f"{self.finding.rule}/{self.finding.id.rpartition('/')[2]}"

    @property
    def is_of_a_server(self) -> bool:
        return self.finding.blame in ("server", "unknown")


def assign_causes(clues: Sequence[Clues]) -> None:
    """Sets each finding's `cause` to the id of the worst finding that it is told with."""
    _note_calls_that_never_reconnect(clues)
    groups = {clue.finding.id: [clue.finding] for clue in clues}
    for first, second in _linked(clues):
        kept, merged = groups[first.finding.id], groups[second.finding.id]
        if kept is not merged:
            kept += merged
            groups |= {finding.id: kept for finding in merged}
    for group in {id(group): group for group in groups.values()}.values():
        worst = min(group, key=rank)
        for finding in group:
            finding.cause = worst.id


def _note_calls_that_never_reconnect(clues: Sequence[Clues]) -> None:
    """A call that fails at a plain drop fails at a clean end too, and whatever its last id was."""
    lost_at_a_drop = {
        (clue.finding.profile, clue.finding.surface): clue
        for clue in clues
        if clue.symptom == "reconnect/gave-up:drop" and len(clue.finding.minimal.faults) == 1
    }
    for clue in clues:
        drop = lost_at_a_drop.get((clue.finding.profile, clue.finding.surface))
        if not (drop and set(clue.finding.variants) <= set(drop.finding.variants)):
            continue
        if clue.symptom.endswith("clean-end"):
            clue.remedy = drop.remedy
        elif clue.symptom == "reconnect/gave-up:odd-id" and clue.finding.seen == drop.finding.seen:
            # It raised the drop's own error, so nothing shows that it minds the id.
            clue.remedy = drop.remedy
            clue.finding.message, clue.finding.advice = drop.finding.message, drop.finding.advice


def _linked(clues: Sequence[Clues]) -> Iterator[tuple[Clues, Clues]]:
    if len(clues) > _MOST_COMPARED:
        first_with: dict[str, Clues] = {}
        yield from ((first_with.setdefault(clue.symptom, clue), clue) for clue in clues)
        return
    for first, second in combinations(clues, 2):
        if first.is_of_a_server and second.is_of_a_server:
            is_linked = _are_one_server_bug(first, second)
        else:
            is_linked = first.finding.blame == second.finding.blame and _are_one_bug(first, second)
        if is_linked:
            yield first, second


def _are_one_bug(first: Clues, second: Clues) -> bool:
    """For a client or a gateway: the same code, and the same remedy or the same failing cases."""
    if not _share_code(first, second):
        return False
    if first.remedy and first.remedy == second.remedy:
        return True
    if first.symptom == second.symptom:
        return not (first.remedy or second.remedy) and _share_a_place(first, second)
    is_one_protocol = first.finding.profile == second.finding.profile
    return is_one_protocol and _overlap(first.titles, second.titles) >= _SAME_CASES


def _share_code(first: Clues, second: Clues) -> bool:
    if first.finding.surface == second.finding.surface:
        return True
    if first.functions and second.functions:
        is_built_on = _share_of_smaller(first.functions, second.functions) >= _BUILT_ON
        return is_built_on or _overlap(first.functions, second.functions) >= _SAME_CODE
    # With no trail to go by, calls that fail in the same ways are taken to share their code.
    return not (first.titles or second.titles) or bool(first.titles & second.titles)


def _share_a_place(first: Clues, second: Clues) -> bool:
    """A hang or a wrong view can have any cause, so two on different calls need more in common."""
    places = first.finding.where[:1], second.finding.where[:1]
    is_one_call = first.finding.surface == second.finding.surface
    return is_one_call or not all(places) or places[0] == places[1]


def _are_one_server_bug(first: Clues, second: Clues) -> bool:
    if first.symptom == second.symptom:
        return True
    endpoints = {(clue.finding.profile, clue.finding.surface) for clue in (first, second)}
    if len(endpoints) == 1 and _families_of(first) & _families_of(second):
        return True
    # Events that the wrong user got may well be lost or repeated too, by another bug.
    if (first.finding.harm == "leak") != (second.finding.harm == "leak"):
        return False
    return _share_of_smaller(first.events, second.events) >= _SAME_EVENTS


def _families_of(clue: Clues) -> set[str]:
    """A symptom such as `content-changed:values` goes with its like in either half."""
    what, _, kind = clue.symptom.partition(":")
    families = {what, f"{clue.finding.rule}:{kind}"} if kind else set()
    for name, patterns in _SERVER_FAMILIES.items():
        if any(fnmatchcase(clue.symptom, pattern) for pattern in patterns):
            families.add(name)
    return families


def _share_of_smaller(first: Set[str], second: Set[str]) -> float:
    return len(first & second) / min(len(first), len(second)) if first and second else 0


def _overlap(first: Set[str], second: Set[str]) -> float:
    return len(first & second) / len(first | second) if first and second else 0
