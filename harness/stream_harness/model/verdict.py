"""What rules say about one trace, and what a whole run comes to."""

from typing import Any, Literal

from msgspec import Struct

from stream_harness.model.trace import FaultSpec

RESULT_FORMAT = 1

Level = Literal["error", "warning", "off"]
Blame = Literal["server", "client", "gateway", "path", "unknown"]
Verdict = Literal["pass", "fail", "inconclusive"]
Outcome = Literal["passed", "failed", "inconclusive", "skipped"]
# What a finding costs the application's user, worst first.
Harm = Literal["leak", "silent loss", "wrong content", "hang", "flood", "needless error", "other"]

EXIT_STATUSES: dict[Verdict, int] = {"pass": 0, "fail": 1, "inconclusive": 3}


class Held(Struct, frozen=True):
    """A rule had evidence to judge."""

    rule: str
    profile: str
    reader: str = ""


class Unsure(Struct, frozen=True):
    """Evidence is missing. If that is `fatal`, no other case can make up for it."""

    reason: str
    rule: str = ""
    reader: str = ""
    fatal: bool = False


class Delivery(Struct, frozen=True):
    """Kept apart, because a run can succeed while its stream loses events."""

    run_succeeded: bool | None
    delivered: bool


class Remark(Struct, frozen=True):
    """Worth saying, and nobody's fault."""

    text: str


class Violation(Struct, kw_only=True):
    """`symptom` tells one bug from another, so it holds no offset, seed or run id."""

    rule: str
    symptom: str
    message: str
    blame: Blame
    profile: str
    surface: str
    # None takes the rule's own.
    level: Level | None = None
    # None takes the symptom's usual one.
    harm: Harm | None = None
    # Empty takes the symptom's usual one.
    remedy: str = ""
    expected: str = ""
    seen: str = ""
    events: list[str] = []
    conn: int | None = None
    reader: str = ""
    # The faults that would show it, where the rule knows fewer than the case had.
    faults: list[FaultSpec] | None = None
    # Whether it depends on timing, so that the same case may pass next time.
    race: bool = False
    # As in `Finding`.
    replicas: int = 0

    @property
    def id(self) -> str:
        return f"{self.rule}/{self.profile}/{self.surface}/{self.symptom}"


Observation = Held | Unsure | Delivery | Remark | Violation


class Minimal(Struct):
    """The smallest case that shows a finding."""

    faults: list[FaultSpec] = []
    case: str = ""
    scenario: str = ""
    trace: str = ""


class Finding(Struct, kw_only=True):
    """One symptom on one surface, however many cases showed it."""

    id: str
    rule: str
    level: Level
    blame: Blame
    profile: str
    surface: str = ""
    message: str
    cases: int = 1
    variants: list[str] = []
    expected: str = ""
    seen: str = ""
    events: list[str] = []
    race: bool = False
    # 1 if one replica is enough to show it, 2 if it takes several, and 0 if that is not known.
    replicas: int = 0
    # How often the smallest case showed it again, as [times, tries].
    repeated: tuple[int, int] | None = None
    # Where in an event a sweep's cuts showed it.
    places: list[str] = []
    known: str | None = None
    minimal: Minimal
    reproduce: str = ""
    # Equal for the findings that one patch would fix: the id of the worst of them.
    cause: str = ""
    harm: Harm = "other"
    advice: str = ""
    # Places in the client's own code, likeliest first, as "package/file.py:12 in function".
    where: list[str] = []
    # The client's own words, if it calls the API deprecated.
    deprecated: str = ""
    # The path of a reproduction that runs without the harness.
    script: str = ""
    # Why its cause has no script.
    no_script: str = ""


class CaseResult(Struct, omit_defaults=True):
    """`unjudged` names the rules that lacked evidence in this case, whatever its outcome."""

    name: str
    outcome: Outcome
    findings: list[str] = []
    reason: str = ""
    run_succeeded: bool | None = None
    delivered: bool | None = None
    unjudged: list[str] = []


class Counts(Struct):
    cases: int = 0
    passed: int = 0
    failed: int = 0
    inconclusive: int = 0
    skipped: int = 0
    events: int = 0
    runs: int = 0
    resumes: int = 0
    schedules: int = 0


class Result(Struct, kw_only=True):
    """`evidence` counts, for each profile and rule, the cases that could have broken the rule."""

    format: int = RESULT_FORMAT
    verdict: Verdict
    complete: bool = True
    subject: dict[str, str] = {}
    seconds: float = 0.0
    counts: Counts
    findings: list[Finding] = []
    evidence: dict[str, dict[str, int]] = {}
    # A server's promises that were tried, and held.
    held: list[str] = []
    not_covered: list[str] = []
    inconclusive: list[str] = []
    notes: list[str] = []
    stale_known: list[str] = []
    cases: list[CaseResult] = []
    details: dict[str, Any] = {}

    @property
    def exit_status(self) -> int:
        return EXIT_STATUSES[self.verdict]
