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
from stream_harness.engine.drafting.seen import SeenExchange, exchanges_in, fields_of
from stream_harness.model.errors import UsageError
from stream_harness.model.trace import Record
from stream_harness.protocols.registry import Profiles
from stream_harness.traces.redaction import Redactor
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
    if opening.format.name != "sse":
        draft.state("framing", opening.format.name)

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

    blocks = _joined(opening, resumes)
    events = [fields_of(block) for block in blocks] if resumes else opening.events
    last = resumes[-1].exchange if resumes else opening
    is_feed = opening.request.method == "GET" and not draft.value_of("resume.stream")
    guess_events(draft, events, last.ended_cleanly or not last.request.method, is_feed)
    is_long = len(blocks) > 2 * _KEPT_EVENTS
    snapshot = last.events[0] if draft.value_of("resume.snapshot") else {}
    is_complete = not is_long and not snapshot
    guess_text(draft, [event for event in events if not is_ping(event)], is_complete, snapshot)
    if is_long:
        blocks = blocks[:_KEPT_EVENTS] + blocks[-_KEPT_EVENTS:]
    example = b"".join(opening.format.encode(b.data, b.name, b.id, b"\n") for b in blocks)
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


def _joined(opening: SeenExchange, resumes: list[SeenResume]) -> list[Block]:
    """The stream as one connection would have had it."""
    blocks = list(opening.blocks)
    for resume in resumes:
        later = resume.exchange
        if resume.cursor:
            known = {fields_of(block).get(resume.cursor) for block in blocks} - {None}
            pairs = zip(later.blocks, later.events, strict=True)
            blocks += [block for block, event in pairs if event.get(resume.cursor) not in known]
        elif later.blocks[0].data == blocks[0].data:
            blocks = max(blocks, list(later.blocks), key=len)
        else:
            blocks += later.blocks[1:]
    return blocks
