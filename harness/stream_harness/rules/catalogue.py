"""Every rule: what it holds, why that matters, and how it is usually fixed."""

from typing import Literal

from msgspec import Struct

from stream_harness.model.verdict import Level


class Rule(Struct, frozen=True):
    name: str
    side: Literal["server", "client", "gateway", "both"]
    holds: str
    why: str = ""
    mend: str = ""
    level: Level = "error"


RULES = (
    Rule(
        "seq-order",
        "server",
        "Sequence numbers rise within a stream. Gaps are normal under a filter.",
        "A client resumes from the highest number it has seen, so a late event is lost.",
        "Number events where they are appended to the log, and send them in that order.",
    ),
    Rule(
        "id-unique",
        "server",
        "Different events of a stream never share an id. An absent or inherited id is legal.",
        "A resume at a shared id skips the rest that share it, and dedup drops them.",
        "Add a counter to ids that are made from the clock.",
    ),
    Rule(
        "no-repeat",
        "server",
        "One subscription on one connection never gets an event twice.",
        "Most clients do not dedup, so the user sees a token twice.",
        "When switching from history to live events, skip those that the history held.",
    ),
    Rule(
        "replay-stable",
        "server",
        "A replayed event has the same id, number and content.",
        "A reader that reconnects gets different events from one that stayed.",
        "Store events as they were sent, rather than rebuilding them from today's state.",
    ),
    Rule(
        "resume-complete",
        "server",
        "A resumed reader gets everything that an uninterrupted one got.",
        "A dropped connection loses part of the answer, and nothing says so.",
        "Attach to the live events before reading the history, and store every kind of event.",
    ),
    Rule(
        "resume-exclusive",
        "server",
        "A resume does not repeat the events up to its cursor, such as Last-Event-ID.",
        "Each reconnect repeats part of the answer.",
        "Start with the event after the cursor, for stored events and live ones alike.",
    ),
    Rule(
        "bad-cursor",
        "server",
        "A stale, future or malformed cursor gets a replay or an error, never a silent gap.",
        "After a restart or an eviction the client waits on a stream that skips or stays silent.",
        "If you cannot resume from a cursor, answer with an error or replay from the start.",
        "warning",
    ),
    Rule(
        "stream-ends",
        "server",
        "Every stream of a run reaches its last event, or one that says that the run failed.",
        "The user gets a truncated answer, or the stream hangs.",
        "Send a last event on every path, and look for a timeout or a limit that ends responses.",
    ),
    Rule(
        "disconnect",
        "server",
        "When the request that started a run is cut, the run does what `on_disconnect` says.",
        "A closed tab or a lost signal kills the answer, or a stopped run is still paid for.",
        "Produce the answer in a task of its own that writes to a log, and let requests only read.",
    ),
    Rule(
        "recovery",
        "server",
        "After a restart or the loss of a store, a reader gets the rest or is told that it failed.",
        "Each deploy leaves streams hanging, or with a truncated answer that looks complete.",
        "Keep events in a shared log, retry writes to it, and fail a run whose producer has died.",
    ),
    Rule(
        "isolation",
        "server",
        "Two runs side by side never show each other's events.",
        "One user reads part of another's answer.",
        "Key every log, queue and channel by the run, and share none by default.",
    ),
    Rule(
        "access",
        "server",
        "Only a run's owner can read its stream.",
        "Whoever learns a stream's URL can read the conversation.",
        "Check the caller against the run's owner on the endpoint that resumes, too.",
    ),
    Rule(
        "envelope",
        "server",
        "Headers, framing and envelope fields are right.",
        "A client cannot read the event, or cannot resume from it.",
        "Send text/event-stream, and every field that the protocol requires.",
    ),
    Rule(
        "grammar",
        "server",
        "Events come in the order that the protocol requires: each part opens, goes on and closes.",
        "Clients build their views on that order, and hang or misplace content without it.",
        "Start each part before its deltas, finish it afterwards, and end with the last event.",
    ),
    Rule(
        "message-content",
        "server",
        "A block's deltas add up to the finished block.",
        "What the user watched being typed is not the answer.",
        "Look for a delta that was lost or repeated, usually at a resume.",
    ),
    Rule(
        "filter",
        "server",
        "A filtered stream is exactly the matching part of the whole.",
        "A subscriber misses events that it asked for, or is shown ones that it did not.",
        "Apply the same filter to stored events and live ones.",
    ),
    Rule(
        "final-state",
        "both",
        "What the stream or the application ends with agrees with the stored state.",
        "The screen shows one answer, and a reload shows another.",
        "Send the final state before the stream ends, and take the result from that.",
    ),
    Rule(
        "golden",
        "server",
        "The stream agrees with its golden trace, ids and times aside.",
        "A release changed what a deterministic job streams.",
        "Undo the change, or record the golden trace again if it is meant.",
    ),
    Rule(
        "timely",
        "server",
        "Events are not held back, and an idle stream is kept alive.",
        "The answer comes all at once, or an intermediary closes the stream as dead.",
        "Turn off buffering and compression for streams, and send a comment every few seconds.",
    ),
    Rule(
        "delivery",
        "client",
        "The application gets every delivered event, intact and in order, under any legal framing.",
        "Part of the answer is lost or garbled though it arrived.",
        "Parse bytes incrementally as the standard says: CR, LF or CRLF, a BOM, any chunk edges.",
    ),
    Rule(
        "phantom-event",
        "client",
        "A heartbeat or an unfinished event never reaches the application.",
        "The application gets an empty or partial event, and gets it again after the resume.",
        "Dispatch only at a blank line that follows data, and discard what is pending at the end.",
    ),
    Rule(
        "dedup",
        "client",
        "An event delivered twice reaches the application once.",
        "The user sees part of the answer twice. An error where the protocol promises dedup.",
        "Remember the ids that were passed on, across reconnects.",
        "warning",
    ),
    Rule(
        "cursor-tracks",
        "client",
        "A reconnect asks for the same stream, from the last whole event that the client got.",
        "A cursor that is ahead loses events, and one that is behind repeats them.",
        "Move the cursor only when an event is complete, and resend the original parameters.",
    ),
    Rule(
        "cursor-reset",
        "client",
        "Where the SSE id is the cursor, an empty id clears it, a caller's own included.",
        "The client resumes from an id that the server has cleared.",
        "Tell an empty id from an absent one, and drop the header when it is empty.",
    ),
    Rule(
        "cursorless-warning",
        "client",
        "A reconnect that cannot resume is not silent.",
        "Events are lost or repeated, and the application believes that it has them all once.",
        "Warn or raise before reconnecting without a cursor.",
        "warning",
    ),
    Rule(
        "reconnect",
        "client",
        "The client retries after a drop, and a new event resets its retry count. It retries a "
        "429 or a 5xx too, except on plain SSE, whose standard ends the stream there.",
        "A brief network fault or a deploy ends a run's stream for good.",
        "Treat every early end as a drop, and reset the count of retries at each new event.",
    ),
    Rule(
        "backoff",
        "client",
        "The waits between failed attempts grow. Jitter is fine.",
        "Clients that retry at once flood a server that is trying to recover.",
        "Double the wait, up to a cap, until a new event arrives.",
    ),
    Rule(
        "retry-limit",
        "client",
        "Retries that bring nothing new come to an end.",
        "The client retries forever, and the application is never told.",
        "Count only a new event as progress: not a 200, and not a repeat.",
    ),
    Rule(
        "retry-after",
        "client",
        "The delay that a server asks for is honoured.",
        "The client uses up its retries while the server is still refusing them.",
        "Wait at least as long as Retry-After says.",
        "warning",
    ),
    Rule(
        "no-silent-end",
        "client",
        "The client never hangs, and never returns a truncated answer as if it were complete.",
        "The application shows half an answer as final, or hangs.",
        "End normally only at the protocol's last event. Otherwise resume, or raise.",
    ),
    Rule(
        "single-run",
        "client",
        "A retry never starts a second run.",
        "The work is done and paid for twice, and the answer appears twice.",
        "Resume at the run's own address, and never resend a request that may have been acted on.",
    ),
    Rule(
        "capacity",
        "client",
        "The client copes with many drops, many unread or repeated events, and a large event.",
        "The client passes its tests, and then hangs or fails on a long run or a large answer.",
        "Find the queue, buffer or retry limit of that size. Raise it, or apply backpressure.",
    ),
    Rule(
        "fidelity",
        "gateway",
        "Text, reasoning, tool calls, finish reason and usage come out as they went in.",
        "The application gets another answer than the model gave, or none, and cannot tell why.",
        "Pass on every part of the answer, and parse the provider's bytes as the standard says.",
    ),
    Rule(
        "honesty",
        "gateway",
        "A cut, an early end, a stall or an error at the provider reaches the reader as a failure.",
        "A truncated answer is taken for a complete one, or the reader hangs.",
        "Unless the provider's last event came, send the protocol's error event after the last "
        "whole event, or break the connection.",
    ),
    Rule(
        "fallback",
        "gateway",
        "A retry or a fallback never repeats what the reader has already had.",
        "The user sees the start of the answer twice.",
        "Try again only until the first piece of the answer has gone out.",
    ),
    Rule(
        "release",
        "gateway",
        "When the reader leaves, the request to the provider is closed within seconds.",
        "The provider goes on with an answer that nobody reads, and it is still paid for.",
        "Abort the provider's request when the reader's connection closes, not at the next write.",
    ),
)
