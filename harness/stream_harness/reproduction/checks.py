"""Picks the check that a script makes."""

from stream_harness.model.verdict import Finding
from stream_harness.reproduction.rendering import NoScript


def check_for(finding: Finding, checks: dict[str, str]) -> str:
    """`checks` are listed by how a finding's "rule/symptom" begins."""
    symptom = finding.id.removeprefix(f"{finding.rule}/{finding.profile}/{finding.surface}/")
    name = f"{finding.rule}/{symptom}"
    for start, check in checks.items():
        if name.startswith(start):
            return check
    raise NoScript(f"scripts have no check for {name}")
