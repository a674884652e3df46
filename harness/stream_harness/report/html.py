"""One self-contained page, with no script and nothing to fetch."""

from base64 import b64encode
from collections import Counter
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from stream_harness.engine.conclusion import Conclusion
from stream_harness.model.verdict import Finding, Result
from stream_harness.protocols.registry import Profiles
from stream_harness.report import text
from stream_harness.report.deploy_axis import DeployAxis, deploy_axis_of
from stream_harness.report.escaping import visible
from stream_harness.report.excerpts import Excerpt, excerpts_of
from stream_harness.report.plots import Waits, sweep_of, waits_of
from stream_harness.report.scene import scene_of
from stream_harness.report.timeline import Timeline, timeline_of
from stream_harness.results.compare import Change, Comparison
from stream_harness.rules.judge import all_rules
from stream_harness.rules.wording import plural

# These keep the page small whatever the run found. The JSON result holds everything.
_DRAWN_CAUSES = 60
_LISTED = 200


@dataclass
class Card:
    """One cause: a finding, the same on other surfaces, and what its trace shows."""

    finding: Finding
    others: list[Finding]
    note: str = ""
    timeline: Timeline | None = None
    excerpts: list[Excerpt] = field(default_factory=list)
    waits: Waits | None = None
    deploy: DeployAxis | None = None


def result_page(conclusion: Conclusion, profiles: Profiles) -> str:
    result = conclusion.result
    cards = [Card(first, others) for first, *others in text.alike(result.findings)]
    for card in cards[:_DRAWN_CAUSES]:
        cause = conclusion.causes.get(card.finding.id)
        card.deploy = deploy_axis_of(cause, conclusion.redactor, profiles) if cause else None
        if cause and not card.deploy and (scene := scene_of(cause, conclusion.redactor, profiles)):
            card.timeline = timeline_of(scene, card.finding)
            card.excerpts = excerpts_of(scene, card.timeline)
            card.waits = waits_of(scene)
    unjudged = Counter(
        f"{case.outcome}: {case.reason or 'no reason given'}"
        for case in result.cases
        if case.outcome in ("inconclusive", "skipped")
    )
    return _render(
        "result.html",
        result=result,
        strict=conclusion.strict,
        cards=cards,
        anchors={
            finding.id: f"cause-{number}"
            for number, card in enumerate(cards[:_LISTED], 1)
            for finding in (card.finding, *card.others)
        },
        sweeps=[sweep_of(sweep) for sweep in result.details.get("sweeps", ())],
        breaches=_breaches(result),
        unjudged=[f"{plural(count, 'case')} {why}" for why, count in unjudged.most_common()],
        incomplete=sum(bool(one.run_succeeded) and one.delivered is False for one in result.cases),
    )


def comparison_page(comparison: Comparison) -> str:
    sections = [
        (kind, title, len(changes), _cards(changes))
        for kind, title, changes in text.sections_of(comparison)
    ]
    return _render("comparison.html", comparison=comparison, sections=sections)


def _cards(changes: list[Change]) -> list[Card]:
    return [
        Card(first, others, note)
        for note in dict.fromkeys(change.note for change in changes)
        for first, *others in text.alike([one.finding for one in changes if one.note == note])
    ]


def _breaches(result: Result) -> dict[tuple[str, str], str]:
    """The gravest level at which each profile broke each rule."""
    errors_last = sorted(result.findings, key=lambda finding: finding.level == "error")
    return {(finding.profile, finding.rule): finding.level for finding in errors_last}


def _defused(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return visible(str(value)) if is_text else value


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
    environment.globals |= {"text": text, "plural": plural, "rules": all_rules(), "LISTED": _LISTED}
    style = (files(__package__) / "templates" / "style.css").read_text("utf-8")
    style_hash = b64encode(sha256(style.encode()).digest()).decode()
    page = environment.get_template(template)
    return page.render(values, style=Markup(style), style_hash=style_hash) + "\n"
