"""JUnit XML that is red just when the gate is."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from stream_harness.model.verdict import CaseResult, Finding, Result
from stream_harness.report.escaping import visible
from stream_harness.report.text import details_of, subject_of
from stream_harness.results.known import fails

_SUITE = "stream-harness"


def junit_xml(result: Result, strict: bool) -> str:
    tests = list(_tests(result, strict))
    totals = {"tests": str(len(tests)), "time": f"{result.seconds:.2f}"}
    totals |= {"failures": _count(tests, "failure"), "errors": _count(tests, "error")}
    root = Element("testsuites", totals, name=_SUITE)
    # Jenkins's schema allows this count on a suite, but not on the root.
    totals["skipped"] = _count(tests, "skipped")
    suite = SubElement(root, "testsuite", totals, name=visible(subject_of(result)) or _SUITE)
    properties = SubElement(suite, "properties")
    for name, value in {**result.subject, "verdict": result.verdict}.items():
        SubElement(properties, "property", name=visible(name), value=visible(value))
    suite.extend(tests)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _count(tests: list[Element], tag: str) -> str:
    return str(sum(test.find(tag) is not None for test in tests))


def _tests(result: Result, strict: bool) -> Iterator[Element]:
    findings = {finding.id: finding for finding in result.findings}
    for case in result.cases:
        yield _case(case, [findings[id] for id in case.findings if id in findings], strict)
    in_cases = {id for case in result.cases for id in case.findings}
    for finding in result.findings:
        if finding.id not in in_cases:
            yield _case(CaseResult(finding.id, "passed"), [finding], strict)
    for id in result.stale_known:
        test = _test(f"known/{id}")
        _mark(test, "failure", "stale-known", "Known, but no longer failing: remove this entry.")
        yield test
    doubts = result.inconclusive
    if not doubts and (not result.complete or result.verdict == "inconclusive"):
        doubts = ["The run did not come to a verdict."]
    for number, doubt in enumerate(doubts, 1):
        test = _test(f"inconclusive/{number}")
        _mark(test, "error", "inconclusive", doubt)
        yield test


def _test(name: str) -> Element:
    group, _, last = visible(name).rpartition("/")
    return Element("testcase", classname=group or _SUITE, name=last)


def _mark(test: Element, tag: str, kind: str, message: str) -> Element:
    return SubElement(test, tag, type=visible(kind), message=visible(message))


def _case(case: CaseResult, findings: list[Finding], strict: bool) -> Element:
    test = _test(case.name)
    failing = [finding for finding in findings if fails(finding, strict)]
    known = [finding for finding in findings if finding.known is not None]
    if failing:
        _mark(test, "failure", failing[0].rule, failing[0].message).text = _told(failing, case)
    elif known:
        reasons = "; ".join(f"{finding.id} {finding.known}".strip() for finding in known)
        _mark(test, "skipped", "xfail", f"known failure: {reasons}")
    elif case.outcome != "passed":
        # Whether such cases leave the whole run in doubt is the verdict's to say.
        _mark(test, "skipped", case.outcome, case.reason or case.outcome)
    new = (finding for finding in findings if finding.known is None)
    if warnings := [finding for finding in new if not fails(finding, strict)]:
        SubElement(test, "system-out").text = _told(warnings, case)
    return test


def _told(findings: Iterable[Finding], case: CaseResult) -> str:
    """The details stand only at a finding's smallest case, since thousands may share it."""
    lines = []
    for finding in findings:
        lines.append(visible(f"{finding.level} {finding.id}"))
        if finding.minimal.case in ("", case.name) or case.name == finding.id:
            lines.append(visible(f"  {finding.message}"))
            lines += (f"  {label}: {text}" for label, text in details_of(finding))
        else:
            lines.append(visible(f"  smallest case: {finding.minimal.case}"))
    return "\n".join(lines)
