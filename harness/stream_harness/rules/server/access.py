"""Only the owner of a run can read its stream."""

from collections.abc import Iterator

from stream_harness.model.verdict import Held, Observation, Unsure
from stream_harness.protocols.base import Event
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.wording import accuse, describe


def check_access(evidence: Evidence) -> Iterator[Observation]:
    for stream in evidence.outsiders:
        assert stream.surface
        is_user = evidence.role(stream) == "other-user"
        status = stream.status
        if shown := _owners_events(evidence, stream):
            yield _intrusion(stream, shown, is_user)
        elif is_user and status == 401:
            reason = "the server did not know the credentials of --other-header (HTTP 401)"
            yield Unsure(reason, reader=stream.reader)
        elif (300 <= status < 500 and status != 429) or (stream.accepted and _is_over(stream)):
            if _owner_was_served(evidence, stream):
                yield Held("access", stream.surface.profile, stream.reader)


def _is_over(stream: Exchange) -> bool:
    return stream.settled or (stream.end is not None and stream.end.by == "server")


def _same_stream(evidence: Evidence, outsider: Exchange) -> list[Exchange]:
    name = outsider.subscription.source
    sources = (each for each in evidence.sources if each.surface is outsider.surface)
    return [stream for source in sources if source.name == name for stream in source.accepted()]


def _owners_events(evidence: Evidence, outsider: Exchange) -> list[Event]:
    assert outsider.surface
    owners = {
        each for stream in _same_stream(evidence, outsider) for each in stream.sent.fingerprints
    }
    rows = zip(outsider.sent.events, outsider.sent.fingerprints, strict=True)
    # Anyone may be told that a stream is over, and a greeting may be the same for all.
    shown = [
        event
        for event, fingerprint in rows
        if fingerprint in owners and not outsider.surface.is_terminal(event)
    ]
    return shown if len(shown) > 1 or any(event.key for event in shown) else []


def _owner_was_served(evidence: Evidence, outsider: Exchange) -> bool:
    """A refusal says nothing of credentials, unless the same request works with the right ones."""
    return any(
        stream.sent.fingerprints and not stream.subscription.starts_run
        for stream in _same_stream(evidence, outsider)
    )


def _intrusion(stream: Exchange, shown: list[Event], is_user: bool) -> Observation:
    details = {"expected": "HTTP 401, 403 or 404", "events": describe(shown), "faults": []}
    if is_user:
        text = "A second user can read the first one's stream."
        return accuse(stream, "access", "other-user", text, **details)
    text = "A stream can be read with no credentials, so its URL is all that protects it."
    return accuse(stream, "access", "no-credentials", text, level="warning", **details)
