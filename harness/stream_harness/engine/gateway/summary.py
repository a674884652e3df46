"""Says which of a gateway's promises held, and which were not tried."""

from stream_harness.results.tally import Tally
from stream_harness.rules.catalogue import RULES
from stream_harness.rules.gateway.honesty import OUTLASTS_STALL

# Each promise's rule, what it means, and why a whole gate may have had nothing to judge.
_PROMISES = {
    "fidelity": ("The answer comes out as it went in", "no whole answer came through"),
    "grammar": ("What comes out obeys its protocol's grammar", "the profile describes none"),
    "honesty": ("A failure at the provider reaches the reader as one", "no failure was met"),
    "fallback": ("A retry repeats nothing that was sent", "the gateway never tried again"),
    "backoff": ("Retries back off", "the gateway made fewer than five attempts"),
    "release": (
        "The provider's request is closed when the reader leaves",
        "no stream was left in time",
    ),
    "isolation": ("Streams side by side do not mix", "no such streams came through"),
    "timely": ("Events are not held back", "no slow stream came through whole"),
}
_SERVER_RULES = {rule.name for rule in RULES if rule.side == "server"}
_SHORTER_TIMEOUT = "Set it to 5 s for the gate, or add --slow"


def sum_up(tally: Tally, uncovered: dict[str, str], whole_gate: bool) -> None:
    """`uncovered` says, by a case's name, why it showed nothing."""
    for name, reason in uncovered.items():
        if name in tally.cases and tally.cases[name].outcome != "failed":
            tally.skip(name, f"not covered: {reason}")
    for reason in sorted(set(uncovered.values())):
        advice = f". {_SHORTER_TIMEOUT}" if reason == OUTLASTS_STALL else ""
        tally.not_covered.append(reason + advice)
    judged = {rule for rules in tally.evidence.values() for rule in rules}
    rules = {proof.violation.rule for proof in tally.proofs.values()}
    # A profile's grammar is also judged under the rules of a server, such as `envelope`.
    broken = rules | ({"grammar"} if (rules - _PROMISES.keys()) & _SERVER_RULES else set())
    for rule, (promise, why_not) in _PROMISES.items():
        if rule in judged - broken:
            tally.held.append(promise)
        elif rule not in judged and whole_gate:
            tally.not_covered.append(f"{promise}: {why_not}")
