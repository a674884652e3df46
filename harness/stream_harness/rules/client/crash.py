"""A client that takes its whole process down."""

from stream_harness.model.verdict import Violation
from stream_harness.rules.evidence import Evidence


def crash_in(evidence: Evidence) -> Violation | None:
    crash = next((seen for seen in evidence.seen if seen.what == "crash"), None)
    if crash and evidence.call:
        return Violation(
            rule="no-silent-end",
            symptom="crash",
            message="The client's process crashed or froze, and the application got no error.",
            blame="client",
            profile=evidence.call.profile,
            surface=evidence.call.call,
            seen=str(crash.value),
            conn=evidence.streams[-1].request.conn if evidence.streams else None,
        )
    return None
