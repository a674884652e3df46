"""What each symptom costs the user, and the change that usually fixes it."""

from fnmatch import fnmatchcase

from msgspec.structs import replace

from stream_harness.model.verdict import Harm, Violation
from stream_harness.rules.judge import all_rules

_SERVERS = ("server", "unknown")

# In each table the first pattern that matches "rule/symptom" counts.
_HARMS: tuple[tuple[Harm, str], ...] = (
    ("leak", "access/* isolation/*"),
    ("hang", "*/hang* */stalled */held-back* bad-cursor/silent"),
    ("other", "*/connection-left-open */error-logged* */id-altered* */id-not-inherited"),
    ("needless error", "*/headers-dropped"),
    ("needless error", "*/raised* */crash */*refused-* resume-complete/*refused* reconnect/*"),
    ("other", "capacity/quadratic-*"),
    ("flood", "backoff/* retry-limit/* retry-after/*"),
    ("wrong content", "*/cursor-behind */subscription-changed */event-unasked */stale-after-hook"),
    ("silent loss", "no-silent-end/* resume-complete/* stream-ends/* disconnect/* bad-cursor/*"),
    ("silent loss", "cursor-tracks/* cursorless-warning/* seq-order/* id-unique/*"),
    ("silent loss", "*/*-lost */event-withheld */dedup-by-number */stops-early */ends-early"),
    ("wrong content", "delivery/* phantom-event/* dedup/* single-run/* cursor-reset/* filter/*"),
    ("wrong content", "no-repeat/* resume-exclusive/* replay-stable/* message-content/*"),
    ("wrong content", "final-state/* golden/*"),
    ("silent loss", "recovery/gap@* recovery/ended-early@*"),
    ("wrong content", "recovery/*"),
    ("needless error", "fidelity/failed*"),
    ("silent loss", "honesty/* fidelity/truncated* fidelity/*-lost* */unasked-usage"),
    ("wrong content", "fidelity/* fallback/*"),
)

# Symptoms that share a line here are usually one bug, if the same code shows them.
_REMEDIES: tuple[tuple[str, str], ...] = (
    (
        "honesty/made-up-success-* honesty/quiet-end-*",
        "End the stream as a success only once the provider's own last event has come. Otherwise "
        "send the protocol's error event, or break the connection.",
    ),
    (
        "honesty/unreadable-error",
        "Pass on only whole events, so that an error event never follows half of one.",
    ),
    ("honesty/foreign-error", "Write the error event in the protocol that the reader speaks."),
    ("honesty/hang-*", "Close the reader's connection when the provider's ends or is aborted."),
    (
        "*/unfinished-event* */*clean-end-mid-event */cursor-ahead",
        "Pass an event on, and move the cursor, only once the event is whole. If the response "
        "ends inside one, discard it, and then resume or raise.",
    ),
    (
        "*/*-after-clean-end */gave-up:clean-end",
        "A response can end cleanly before its stream is over. Finish only at the protocol's last "
        "event. Before that, reconnect or raise.",
    ),
    (
        "*/*-after-drop */gave-up:drop */*-after-timeout */gave-up:timeout",
        "Catch a dropped connection and a read timeout, and reconnect from the last event. If the "
        "stream cannot be resumed, raise.",
    ),
    (
        "*/hang-after-last-event",
        "Finish at the protocol's last event, and close the response. To keep the connection for "
        "another request, read the rest under a short timeout.",
    ),
    ("*/hang-after-stall", "Set a read timeout on the stream, and reconnect or raise at it."),
    (
        "*/gave-up:odd-id",
        "Encode the id as UTF-8 before it goes into the header of the reconnect.",
    ),
    (
        "*/partial-after-* */hang-after-* */ended-after-hook */stale-after-hook",
        "When the client stops reconnecting, raise the last error in every iterator and promise "
        "that the application may be waiting on.",
    ),
    ("*/gave-up:*", "Retry a reconnect that gets a 429, a 5xx or no stream, as after a drop."),
    (
        "capacity/unread-events*",
        "When the queue of unread events is full, stop reading from the socket until the "
        "application catches up. Never drop an event, or the end of the stream.",
    ),
    (
        "capacity/replayed-events*",
        "Tell a repeat by the highest number seen, or remember as many ids as a server may replay.",
    ),
    (
        "capacity/event-size*",
        "Lift the limit on a line or a message in the HTTP or socket library.",
    ),
    (
        "capacity/quadratic-time*",
        "Keep the chunks of an unfinished line in a list, and search only the newest for its end.",
    ),
    (
        "*/budget-not-renewed capacity/cuts*",
        "Reset the count of retries whenever a new event arrives.",
    ),
    (
        "fidelity/unasked-usage",
        "Ask the provider for its counts of tokens, as with OpenAI's stream_options.include_usage.",
    ),
    ("retry-limit/after-204", "End the stream at a 204, and do not reconnect."),
    (
        "retry-limit/*-refused backoff/*-refused",
        "Count refused attempts. Double the wait with each, up to a cap, and raise after a few.",
    ),
    (
        "retry-limit/* backoff/*",
        "Reset the count of retries only at a new event, not at a 200 or at a repeat. Double the "
        "wait with that count, and raise when it runs out.",
    ),
    ("*/failure-swallowed", "Raise at the protocol's failure event, or pass it on as an item."),
    ("*/quit-early", "Keep reading until the protocol's last event."),
    (
        "*/connection-left-open",
        "Close every response when the call ends, those of background readers too. Shut the "
        "socket down if another thread is blocked on it.",
    ),
    ("*/headers-dropped", "Send the caller's headers again at each reconnect."),
    ("*/subscription-changed", "Send the first request's query and filters again at a reconnect."),
    (
        "*/stale-after-renumber */dedup-by-number",
        "A server that restarts may number its events anew. Resume from the last number seen, "
        "not from the highest, and tell repeats by their ids.",
    ),
    (
        "*/cursor-behind */cursor-dropped */cursor-absent",
        "Keep the id of the last whole event across all connections, and send it at each "
        "reconnect.",
    ),
    ("dedup/*-twice", "Remember the ids that were passed on, across reconnects, and skip those."),
    ("cursor-reset/*", "Tell an empty id from an absent one, and send no cursor after it."),
    ("cursorless-warning/*", "Warn or raise before a reconnect that has no cursor to send."),
    ("retry-after/*", "After a refusal, wait at least as long as its Retry-After header says."),
    ("*/cursor-garbled", "Send the id back exactly as it came."),
    (
        "*/views-interfere",
        "Give each view its own queue. When one subscribes, keep what the others have not read, "
        "and replay to it what it has missed.",
    ),
    ("*/invalid-json-accepted", "Raise on data that is not JSON, and make no value of it."),
    ("*/reply-as-event", "Keep the replies to commands out of the stream of events."),
    ("delivery/doubled", "Pass each event on from one place only."),
    ("delivery/out-of-order", "Pass events on through one queue, in the order of their arrival."),
    ("*/id-not-inherited", "Keep the last id for the events that have none of their own."),
    ("*/*@*bom*", "Skip one byte order mark at the start of each response."),
    (
        "*/empty-event */id-only-item */*@*bare-block* */*@*heartbeat*",
        "Make no event of a block that has no data line, such as a comment, an id or a retry. "
        "Forget its name at its blank line. Skip a comment, and keep the fields around it.",
    ),
    (
        "*/*@*line-ends*",
        "End a line at CR, LF or CRLF, also where a chunk ends between the CR and the LF.",
    ),
    ("*/*@*line-separator*", "Split lines only at CR and LF, not at U+2028 and its like."),
    ("*/*@*multiline*", "Join the data lines of one event with LF before parsing them."),
    (
        "*/*@*non-ascii*split*",
        "A chunk can end inside a character. Decode UTF-8 with one decoder for the whole response.",
    ),
    ("*/*@*split*", "A chunk can end anywhere. Keep its unfinished line for the next chunk."),
    ("*/*@*coalesce*", "One chunk can hold several events. Pass all of them on."),
    (
        "*/*@*terse* */*@*spaces* */*@*colon*",
        "Split a line at its first colon, and remove at most one space after it.",
    ),
    ("*/*@*empty-data*", "An event whose data is empty is still an event."),
    ("*/*@*extra-id*", "The last id of an event counts. Skip one that holds a NUL."),
    ("*/*@*field-order*", "Fields come in any order. Collect them until the blank line."),
    ("*/*@*unknown-field*", "Ignore a line whose field is unknown."),
    (
        "*/*@*odd-deltas*",
        "Add every delta as it is, even if it is blank or equals the last. Compare an event's "
        "whole data with the word that ends the stream.",
    ),
    ("*/*@*text-at-finish*", "Take a chunk's text before acting on its finish reason."),
    ("*/*@*tools-interleaved*", "Add a delta to the tool call with its index, not to the last."),
    ("*/*@*tools-in-one-chunk*", "Take every tool call of a chunk, with its first arguments."),
    ("*/*@*tools-with-nulls*", "A null in a later delta leaves a tool call's field as it was."),
    ("*/*@*running-usage*", "Each count of tokens is the total so far. Keep the last one."),
    ("delivery/held-back*", "Pass an event on as soon as it is whole."),
)
# These symptoms can have any cause, so their advice only says where to start.
_FIRST_STEPS: tuple[tuple[str, str], ...] = (
    (
        "*/view-differs*",
        "Compare the fields that this view reads with those in the events that arrived.",
    ),
    (
        "no-silent-end/hang*",
        "All events had arrived. See what the call is waiting for, and what should have woken it.",
    ),
    ("*/crash", "Catch errors in background tasks and callbacks, and raise them in the call."),
    (
        "delivery/raised*",
        "The stream was legal. Start from the error, and from where it was raised.",
    ),
    ("delivery/*", "Follow the event that is quoted here from the parser to the application."),
    (
        "disconnect/lost-while-away resume-complete/lost resume-complete/lost-after-run",
        "Store every event, whether or not anyone is reading. Start a resume with the very next "
        "event after its cursor.",
    ),
    (
        "resume-complete/refused-after-run resume-complete/empty-resume",
        "Keep a run's events for a minute or more after it ends, and replay them on a resume.",
    ),
    ("resume-complete/sometimes-refused", "Keep the events where every worker can read them."),
    (
        "resume-complete/refused disconnect/refused",
        "Check that `resume` in the profile matches your endpoint, and then why that refuses.",
    ),
    ("resume-complete/not-replayed:*", "Store every kind of event that a live reader gets."),
    ("resume-complete/ended-early", "Answer 204 only when no event follows the cursor."),
    ("bad-cursor/stale-gap", "Answer a cursor that is older than the buffer with an error."),
    ("timely/cut-*", "When the origin's connection breaks, break the reader's too."),
    ("timely/idle-closed timely/closed-early", "Raise the path's timeouts for streams."),
)


def harm_of(violation: Violation, raised: bool) -> Harm:
    """A misreading does the harm of whatever the client made of it."""
    if violation.harm:
        return violation.harm
    if violation.symptom.startswith("misread") and raised:
        return "needless error"
    if violation.symptom.startswith("misread") and not violation.expected and violation.events:
        # The events that it quotes never reached the application.
        return "silent loss"
    return next((harm for harm, patterns in _HARMS if _matches(violation, patterns)), "other")


def remedy_for(violation: Violation, breaks: int) -> str:
    """The change that the symptom calls for, after so many breaks. Empty if that could be any."""
    if violation.remedy:
        return violation.remedy
    if violation.symptom == "gave-up:drop" and breaks > 1:
        # It came back from the first drop, so it is its count of retries that is wrong.
        violation = replace(violation, symptom="budget-not-renewed")
    return _look_up(violation, _REMEDIES) if violation.blame not in _SERVERS else ""


def advice_for(violation: Violation, breaks: int) -> str:
    """A rule's own advice serves for the symptoms that have none."""
    rule = all_rules().get(violation.rule)
    own = remedy_for(violation, breaks) or _look_up(violation, _FIRST_STEPS)
    return own or (rule.mend if rule else "")


def _look_up(violation: Violation, table: tuple[tuple[str, str], ...]) -> str:
    return next((advice for patterns, advice in table if _matches(violation, patterns)), "")


def _matches(violation: Violation, patterns: str) -> bool:
    name = f"{violation.rule}/{violation.symptom}"
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())
