"""Runs the checks on one trace, and gives each violation its level."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from stream_harness.model.errors import HarnessError, UsageError, unknown
from stream_harness.model.extensions import load_extensions
from stream_harness.model.trace import Record
from stream_harness.model.verdict import (
    Delivery,
    Held,
    Level,
    Observation,
    Remark,
    Unsure,
    Violation,
)
from stream_harness.protocols.registry import Profiles
from stream_harness.rules.catalogue import RULES, Rule
from stream_harness.rules.client.check import check_client
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.gaps import check_gaps
from stream_harness.rules.gateway.check import check_gateway
from stream_harness.rules.gateway.crossing import is_gateway_trace
from stream_harness.rules.path import check_path, is_path_trace
from stream_harness.rules.server.access import check_access
from stream_harness.rules.server.connection import check_connections
from stream_harness.rules.server.disconnect import check_disconnects
from stream_harness.rules.server.ending import check_endings
from stream_harness.rules.server.isolation import check_isolation
from stream_harness.rules.server.recovery import check_recovery, is_deploy_trace
from stream_harness.rules.server.streams import check_streams
from stream_harness.rules.server.timely import check_timeliness
from stream_harness.rules.shown.check import check_shown

Check = Callable[[Evidence], Iterable[Observation]]

_SERVER_CHECKS: list[Check] = [
    check_connections,
    check_streams,
    check_timeliness,
    check_endings,
    check_disconnects,
    check_isolation,
    check_access,
]
_OWN_RULES: dict[str, tuple[Rule, Check]] = {}


def register_rule(rule: Rule, check: Check) -> None:
    """Adds a rule of the user's own to every later run in this process."""
    _OWN_RULES[rule.name] = rule, check


def all_rules() -> dict[str, Rule]:
    load_extensions()
    return {rule.name: rule for rule in (*RULES, *(rule for rule, _ in _OWN_RULES.values()))}


@dataclass
class Judgement:
    """What the rules made of one trace."""

    violations: list[Violation] = field(default_factory=list)
    held: set[Held] = field(default_factory=set)
    unsure: list[Unsure] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    delivery: Delivery | None = None
    events: int = 0

    @property
    def errors(self) -> list[Violation]:
        return [violation for violation in self.violations if violation.level == "error"]


class Judge:
    """`levels` are the user's, by rule or by finding id, and outrank the profile's."""

    def __init__(
        self, profiles: Profiles | None = None, levels: Mapping[str, Level] | None = None
    ) -> None:
        self.profiles = profiles or Profiles()
        self.levels = levels or {}
        self.rules = all_rules()
        for name in self.levels:
            if (rule := name.partition("/")[0]) not in self.rules:
                raise UsageError(unknown("rule", rule, self.rules))

    def read(self, records: Iterable[Record], golden: Evidence | None = None) -> Evidence:
        return Evidence(records, self.profiles, golden)

    def judge(self, evidence: Evidence, server: bool = True, client: bool = True) -> Judgement:
        checks = _checks_for(evidence, server, client)
        return self.weigh(_observe(checks, evidence), evidence.event_count)

    def weigh(self, observations: Iterable[Observation], events: int = 0) -> Judgement:
        """Sorts what was observed, and gives each violation its level."""
        judgement = Judgement(events=events)
        for observation in observations:
            if isinstance(observation, Held):
                judgement.held.add(observation)
            elif isinstance(observation, Unsure):
                judgement.unsure.append(observation)
            elif isinstance(observation, Remark):
                judgement.remarks.append(observation.text)
            elif isinstance(observation, Delivery):
                judgement.delivery = observation
            elif (level := self._level(observation)) != "off":
                observation.level = level
                judgement.violations.append(observation)
                judgement.held.add(Held(observation.rule, observation.profile, observation.reader))
        return judgement

    def _level(self, violation: Violation) -> Level:
        profile = self.profiles.get(violation.profile)
        of_profile = profile.levels if profile else {}
        return (
            self.levels.get(violation.id)
            or self.levels.get(violation.rule)
            or of_profile.get(f"{violation.rule}/{violation.symptom}")
            or violation.level
            or of_profile.get(violation.rule)
            or self.rules[violation.rule].level
        )


def _checks_for(evidence: Evidence, server: bool, client: bool) -> list[Check]:
    # Its readers ask for the stream in ways, and through hops, that only this check knows of.
    if is_path_trace(evidence):
        return [check_path]
    if is_gateway_trace(evidence):
        return [check_gateway, *_own_checks({"gateway"})]
    if is_deploy_trace(evidence):
        return [check_gaps, check_recovery]
    checks: list[Check] = [check_gaps]
    sides = {"both"}
    if server:
        checks += _SERVER_CHECKS
        sides.add("server")
    if client:
        checks += [check_client, check_shown]
        sides.add("client")
    return checks + _own_checks(sides)


def _own_checks(sides: set[str]) -> list[Check]:
    return [check for rule, check in _OWN_RULES.values() if rule.side in sides]


def _observe(checks: list[Check], evidence: Evidence) -> Iterator[Observation]:
    for check in checks:
        try:
            yield from check(evidence)
        except HarnessError:
            raise
        except Exception as error:
            # Our crash says nothing about the target, so it is neither a pass nor a finding.
            yield Unsure(f"the harness failed in {check.__name__}: {error!r}", fatal=True)
