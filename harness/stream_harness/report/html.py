"""One self-contained page, with nothing to fetch."""

from base64 import b64encode
from collections import Counter
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.resources import files
from operator import attrgetter
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from stream_harness.engine.conclusion import Conclusion
from stream_harness.model.verdict import Finding, Result
from stream_harness.protocols.registry import Profiles
from stream_harness.report import text
from stream_harness.report.case_data import CaseData
from stream_harness.report.deploy_axis import DeployAxis, deploy_axis_of
from stream_harness.report.differences import differences
from stream_harness.report.escaping import visible
from stream_harness.report.excerpts import Excerpt, excerpts_of
from stream_harness.report.handover import Handover, handover_of
from stream_harness.report.plots import Waits, sweep_of, waits_of
from stream_harness.report.scene import scene_of
from stream_harness.report.timeline import Timeline, timeline_of
from stream_harness.results.causes import causes_of, rank
from stream_harness.results.compare import Change, Comparison
from stream_harness.rules.judge import all_rules
from stream_harness.rules.wording import plural

# These keep the page small whatever the run found. The JSON result holds everything.
_DRAWN_CAUSES = 60
_FINDINGS_WITH_EVENTS = 150
_LISTED = 200


@dataclass
class Card:
    """One cause: its findings, and what the trace of the first of them shows."""

    findings: list[Finding]
    handover: Handover
    note: str = ""
    timeline: Timeline | None = None
    excerpts: list[Excerpt] = field(default_factory=list)
    waits: Waits | None = None
    deploy: DeployAxis | None = None

    @property
    def finding(self) -> Finding:
        return self.findings[0]


def result_page(conclusion: Conclusion, profiles: Profiles) -> str:
    result = conclusion.result
    causes = causes_of(result.findings)
    cards = [Card(findings, handover_of(findings[0])) for findings in causes[:_LISTED]]
    data = CaseData(result)
    _draw(cards[:_DRAWN_CAUSES], data, conclusion, profiles)
    unjudged = Counter(
        f"{case.outcome}: {case.reason or 'no reason given'}"
        for case in result.cases
        if case.outcome in ("inconclusive", "skipped")
    )
    incomplete = [case for case in result.cases if case.run_succeeded and case.delivered is False]
    return _render(
        "result.html",
        result=result,
        strict=conclusion.strict,
        causes=causes,
        cards=cards,
        levels=Counter(_level_of(findings[0]) for findings in causes),
        data=data,
        sweeps=[sweep_of(sweep) for sweep in result.details.get("sweeps", ())],
        breaches=_breaches(result),
        unjudged=[f"{plural(count, 'case')} {why}" for why, count in unjudged.most_common()],
        incomplete=len(incomplete),
    )


def _draw(cards: list[Card], data: CaseData, conclusion: Conclusion, profiles: Profiles) -> None:
    """Gives each card its figures, and as many findings as fit the events of their case."""
    leading = [(card, card.finding) for card in cards]
    others = [(card, finding) for card in cards for finding in card.findings[1:]]
    for card, finding in (leading + others)[:_FINDINGS_WITH_EVENTS]:
        proof = conclusion.proofs.get(finding.id)
        if proof and finding is card.finding:
            card.deploy = deploy_axis_of(proof, conclusion.redactor, profiles)
        if proof and (scene := scene_of(proof, conclusion.redactor, profiles)):
            timeline = timeline_of(scene, finding)
            data.add_events(finding.id, scene, timeline)
            if finding is card.finding and not card.deploy:
                card.timeline, card.waits = timeline, waits_of(scene)
                card.excerpts = excerpts_of(scene, timeline)


def comparison_page(comparison: Comparison) -> str:
    sections = [
        (kind, title, _cards(changes)) for kind, title, changes in text.sections_of(comparison)
    ]
    return _render("comparison.html", comparison=comparison, sections=sections)


def _cards(changes: list[Change]) -> list[Card]:
    """One for each change, so that the counts match the cards."""
    ordered = sorted(changes, key=lambda change: rank(change.finding))
    return [
        Card([change.finding], handover_of(change.finding, reads_files=False), change.note)
        for change in ordered
    ]


def _breaches(result: Result) -> dict[tuple[str, str], str]:
    """The gravest level at which each profile broke each rule."""
    errors_last = sorted(result.findings, key=lambda finding: finding.level == "error")
    return {(finding.profile, finding.rule): finding.level for finding in errors_last}


def _level_of(finding: Finding) -> str:
    return finding.level if finding.known is None else "known"


def _api_of(finding: Finding) -> str:
    return " ".join(dict.fromkeys(filter(None, (finding.profile, finding.surface))))


def _defused(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return visible(str(value)) if is_text else value


def _inlined(name: str) -> dict[str, str]:
    """A file of ours, and the hash by which the page's policy allows it and nothing else."""
    source = (files(__package__) / "templates" / name).read_text("utf-8")
    return {"source": Markup(source), "hash": b64encode(sha256(source.encode()).digest()).decode()}


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_defused,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["grouped"] = "{:,}".format
    environment.filters["apply"] = lambda value, function: function(value)
    environment.globals |= {
        "text": text,
        "plural": plural,
        "differences": differences,
        "api_of": _api_of,
        "level_of": _level_of,
        "rule_of": attrgetter("rule"),
        "rules": all_rules(),
        "LISTED": _LISTED,
    }
    page = environment.get_template(template)
    return page.render(values, style=_inlined("style.css"), script=_inlined("page.js")) + "\n"
