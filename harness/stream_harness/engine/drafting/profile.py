"""Turns the records of a capture into a draft profile."""

from collections.abc import Iterable

from stream_harness.engine.drafting.draft import Draft
from stream_harness.engine.drafting.events import guess_events, guess_text, is_ping
from stream_harness.engine.drafting.requests import (
    draft_only_live,
    draft_request,
    draft_resume,
    draft_unseen_resume,
)
from stream_harness.engine.drafting.resumes import SeenResume, find_resume
from stream_harness.engine.drafting.seen import Fields, SeenExchange, exchanges_in
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import Record
from stream_harness.protocols.registry import Profiles
from stream_harness.traces.redaction import Redactor
from stream_harness.wire.formats import JSON_LINES
from stream_harness.wire.sse import Block

# The example keeps this many events from each end of a long stream.
_KEPT_EVENTS = 100
# A resume is looked for among this many streams after the one that it would go on with.
_NEARBY_STREAMS = 20


def draft_profile(records: Iterable[Record], name: str, redactor: Redactor) -> Draft:
    exchanges = exchanges_in(records)
    for exchange in exchanges:
        redactor.learn(exchange.request)
        if exchange.response:
            redactor.learn(exchange.response)
    streams = [exchange for exchange in exchanges if exchange.blocks]
    if not streams:
        raise UsageError("there is no stream of SSE or JSON Lines here to draft a profile from")
    opening, resumes = _main_stream(streams)
    resume = resumes[0] if resumes else None
    draft = Draft(redactor)
    draft.state("name", name, "It goes into case names and finding ids.")
    framing = opening.format
    if opening.was_bare_lines:
        framing = JSON_LINES
        draft.guess("framing", framing.name, "the capture has one JSON value on each line")
    elif framing is JSON_LINES:
        draft.state("framing", framing.name)

    earlier = exchanges[: exchanges.index(opening)]
    issued = b" ".join(exchange.body for exchange in earlier if not exchange.blocks)
    stream = resume.name if resume else None
    is_own_id = stream and not stream.field.startswith(("data", "header"))
    own_id = stream.value if stream and is_own_id and opening.request.method != "GET" else ""
    if own_id and own_id.encode() in issued:
        draft.unknown.append("the server gave out the stream's name, so the draft reuses that one")
        own_id = ""
    draft_request(draft, opening.request, own_id, issued)
    if resume:
        draft_resume(draft, opening, resume)
        draft_only_live(draft, resume, exchanges)
    else:
        draft_unseen_resume(draft, opening)

    blocks, events = _joined(opening, resumes)
    last = resumes[-1].exchange if resumes else opening
    is_feed = opening.request.method == "GET" and not draft.value_of("resume.stream")
    guess_events(draft, events, last.ended_cleanly or not last.request.method, is_feed)
    is_long = len(blocks) > 2 * _KEPT_EVENTS
    snapshot = last.events[0] if draft.value_of("resume.snapshot") else {}
    is_complete = not is_long and not snapshot
    guess_text(draft, [event for event in events if not is_ping(event)], is_complete, snapshot)
    if is_long:
        blocks = blocks[:_KEPT_EVENTS] + blocks[-_KEPT_EVENTS:]
    example = b"".join(framing.encode(block.data, block.name, block.id, b"\n") for block in blocks)
    reason = "What the embedded server plays to a client. Read it before you share this file."
    draft.state("serve.example", example.decode(errors="replace"), reason)

    known = Profiles().surface_for(opening.request, opening.response, opening.blocks[0])
    if known and known.profile != "sse":
        draft.guessed.insert(0, f"this looks like {known.profile}: try --profile {known.profile}")
    return draft


def _main_stream(streams: list[SeenExchange]) -> tuple[SeenExchange, list[SeenResume]]:
    """The first stream that was resumed, with its resumes, or else the longest, a POST if any."""
    for at, opening in enumerate(streams):
        later = streams[at + 1 : at + 1 + _NEARBY_STREAMS]
        if not (resume := find_resume(opening, later)):
            continue
        resumes = [resume]
        for other in later[later.index(resume.exchange) + 1 :]:
            previous = resumes[-1].exchange
            same_path = (
                other.request.url.partition("?")[0] == previous.request.url.partition("?")[0]
            )
            if same_path and not previous.ended_cleanly:
                resumes.append(SeenResume(other, resume.name, resume.carrier, resume.cursor))
        return opening, resumes
    return max(
        streams, key=lambda stream: (stream.request.method == "POST", len(stream.blocks))
    ), []


def _joined(opening: SeenExchange, resumes: list[SeenResume]) -> tuple[list[Block], list[Fields]]:
    """The stream as one connection would have had it."""
    joined = list(zip(opening.blocks, opening.events, strict=True))
    for resume in resumes:
        later = list(zip(resume.exchange.blocks, resume.exchange.events, strict=True))
        if cursor := resume.cursor:
            known = {event.get(cursor) for _, event in joined} - {None}
            joined += [(block, event) for block, event in later if event.get(cursor) not in known]
        elif resume.exchange.blocks[0].data == opening.blocks[0].data:
            joined = max(joined, later, key=len)
        else:
            joined += later[1:]
    return [block for block, _ in joined], [event for _, event in joined]
