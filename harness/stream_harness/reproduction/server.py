"""A script that tries one thing on a real server, with httpx."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from stream_harness.model.trace import Record, Request
from stream_harness.model.verdict import Finding
from stream_harness.protocols.scripts import script_support
from stream_harness.reproduction.checks import check_for
from stream_harness.reproduction.rendering import NoScript, Script, render, render_file
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import label

# By how a finding's rule and symptom begin: the check in the script.
_CHECKS = {
    "access/no-credentials": "anonymous",
    "access/other-user": "other-user",
    "bad-cursor/silent": "bad-cursor",
    "bad-cursor/stale-gap": "lost",
    "disconnect/lost-while-away": "disconnect",
    "disconnect/refused": "disconnect",
    "disconnect/run-stopped": "disconnect",
    "disconnect/unfinished": "disconnect",
    "envelope/content-type": "content-type",
    "grammar/after-terminal": "after-end",
    "grammar/ended-twice": "after-end",
    "grammar/left-to-resume": "ends",
    "grammar/no-terminal": "ends",
    "grammar/stops-early": "ends",
    "id-unique/grouped-ids": "shared-id",
    "id-unique/shared-id": "shared-id",
    "isolation/mixed": "isolation",
    "no-repeat/repeated": "repeated",
    "replay-stable/content-changed": "changed",
    "replay-stable/id-changed": "changed",
    "replay-stable/renumbered": "changed",
    "replay-stable/reordered": "reordered",
    "resume-complete/empty-resume": "lost",
    "resume-complete/ended-early": "lost",
    "resume-complete/live-only": "lost",
    "resume-complete/lost": "lost",
    "resume-complete/not-replayed": "lost",
    "resume-complete/refused": "refused",
    "resume-complete/sometimes-refused": "refused",
    "resume-complete/stalled": "lost",
    "resume-complete/unnumbered-lost": "lost",
    "resume-exclusive/": "resent",
    "stream-ends/broken": "ends",
    "stream-ends/ended-early": "ends",
    "stream-ends/hang": "ends",
}
# These compare a resumed reader with one that was never cut.
_COMPARING = ("lost", "changed", "reordered", "resent")
_NEED_NO_RESUME = ("ends", "content-type", "shared-id", "repeated", "isolation", "after-end")
_OF_A_FIRST_READER = ("isolation", "after-end")
_TRIES_OF_A_RACE = 10
# A script takes a stream for dead after this many times the longest silence in the trace.
_SILENCE_FACTOR = 3
_LEAST_PATIENCE = 5


@dataclass(frozen=True)
class Setup:
    """What a script must be told of the run, none of which is secret."""

    url: str
    header_names: list[str]
    has_input: bool
    # The file that holds the input, from the script's own folder.
    input_file: str


def server_script(
    finding: Finding, evidence: Evidence, conn: int | None, records: Sequence[Record], setup: Setup
) -> Script:
    """`evidence` is redacted and `records` are not."""
    streams = [*evidence.streams, *evidence.outsiders]
    accused = next((stream for stream in streams if stream.request.conn == conn), None)
    if accused is None or accused.surface is None:
        raise NoScript("the trace does not hold the stream")
    surface, check = accused.surface, check_for(finding, _CHECKS)
    profile = evidence.profiles.get(surface.profile)
    assert profile
    until = accused.end.t if accused.end else float("inf")
    requests = [record for record in records if type(record) is Request and record.t <= until]
    code = script_support(profile).server_code(surface, requests, setup.has_input)
    if code is None:
        raise NoScript(f"scripts do not cover this case of {surface.name} in {surface.profile}")
    is_resume = not accused.subscription.starts_run and evidence.role(accused) != "witness"
    resumes = check not in _NEED_NO_RESUME or (is_resume and check not in _OF_A_FIRST_READER)
    if check in _COMPARING and (surface.has_snapshots or code.has_one_reader):
        raise NoScript("a script cannot compare two readers of this stream")
    if resumes and not surface.resumable:
        raise NoScript("the stream cannot be resumed")
    source = [
        stream
        for stream in evidence.streams
        if stream.subscription.source == accused.subscription.source and stream.surface is surface
    ]
    times = sorted(_first_arrivals(source))
    silence = max((later - earlier for earlier, later in pairwise(times)), default=0)
    is_live = bool(times) and accused.request.t < times[-1]
    symptom = finding.id.rpartition("/")[2]
    return render(
        "server",
        "py",
        finding=finding,
        setup=setup,
        check=check,
        protocol=render_file(code.template, "py", **code.values),
        surface=surface,
        is_feed=code.is_feed,
        resumes=resumes,
        # An event that is never replayed is missing from a late reader too, and with no race.
        during=is_live and not symptom.startswith("not-replayed"),
        kind=_quoted_kind(finding, accused) if check == "after-end" else symptom.partition(":")[2],
        cursor=accused.subscription.cursor,
        may_refuse=finding.rule == "bad-cursor",
        tries=_TRIES_OF_A_RACE if finding.race else 1,
        patience=max(_LEAST_PATIENCE, round(silence * _SILENCE_FACTOR)),
    )


def _quoted_kind(finding: Finding, stream: Exchange) -> str:
    """That of the event which the finding quotes. A profile may allow other kinds there."""
    for event in reversed(stream.sent.events):
        if any(quoted.startswith(f"{label(event)}: ") for quoted in finding.events):
            return event.kind
    raise NoScript("the trace does not hold the event that came after the last")


def _first_arrivals(streams: list[Exchange]) -> list[float]:
    """When each event first reached any reader."""
    first: dict[object, float] = {}
    for stream in streams:
        for event in stream.sent.events:
            name = event.key or event.content
            first[name] = min(event.t, first.get(name, event.t))
    return list(first.values())
