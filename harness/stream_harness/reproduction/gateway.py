"""A script that plays the provider behind a gateway, and reads what comes out in front."""

from collections.abc import Sequence
from typing import Any

from stream_harness.model.addresses import host_and_port
from stream_harness.model.jsonvalue import parse
from stream_harness.model.trace import Record
from stream_harness.model.verdict import Finding
from stream_harness.protocols.scripts import script_support
from stream_harness.reproduction.checks import check_for
from stream_harness.reproduction.playlist import Turn, recorded_turn, whole_turn
from stream_harness.reproduction.rendering import NoScript, Script, render, render_file
from stream_harness.reproduction.server import Setup
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.gateway.crossing import Crossing, crossings_in

# By how a finding's rule and symptom begin: the check in the script.
_CHECKS = {
    "fallback/repeated": "repeated",
    "fidelity/events-": "events",
    "fidelity/failed": "failed",
    "fidelity/reasoning-": "reasoning",
    "fidelity/text-": "text",
    "fidelity/truncated": "text",
    "fidelity/usage-": "usage",
    "grammar/after-terminal": "after-end",
    "honesty/hang": "hang",
    "honesty/made-up-success-after-early-end": "success",
    "honesty/": "untold",
}
_PATIENCE = 15


def gateway_script(
    finding: Finding,
    evidence: Evidence,
    records: Sequence[Record],
    setup: Setup,
    listen: str,
    body: str,
) -> Script:
    """`evidence` is redacted. `records` are not, and the provider's streams in them are our own.

    `body` is that of the request to the gateway.
    """
    check = check_for(finding, _CHECKS)
    crossing, *others = crossings_in(evidence)
    front = crossing.front
    code = script_support(evidence.profiles[front.profile]).server_code(front, [], bool(body))
    needs_text = check in ("repeated", "text")
    if code is None or others or (needs_text and "text" not in crossing.parts):
        raise NoScript(f"scripts do not cover this case of a gateway in {front.profile}")
    return render(
        "server",
        "py",
        finding=finding,
        setup=setup,
        check="gateway",
        gateway_check=check,
        protocol=render_file(code.template, "py", reads_answer=True, **code.values),
        surface=front,
        is_feed=False,
        tries=1,
        patience=_PATIENCE,
        listen=list(host_and_port(listen)),
        own_input=None if setup.has_input else parse(body or "null"),
        turns=_turns(crossing, records),
        method=crossing.last.request.method,
        expected=_expected(crossing, check),
        is_whole=crossing.fate in ("whole", "dropped"),
    )


def _turns(crossing: Crossing, records: Sequence[Record]) -> list[Turn]:
    """A gateway that is fixed reads on where this one hung up."""
    return [
        whole_turn(attempt, records)
        if attempt is crossing.last and crossing.fate == "dropped"
        else recorded_turn(attempt, records)
        for attempt in crossing.attempts
    ]


def _expected(crossing: Crossing, check: str) -> Any:
    given = crossing.given(also_unfinished=True)
    if check == "events":
        return [event.data.decode(errors="replace") for event in given]
    answer = crossing.back.model_answer(given)
    if check == "usage":
        return [answer.input_tokens, answer.output_tokens]
    return answer.reasoning if check == "reasoning" else answer.text
