"""What an intermediary does to a stream, from one trace of both its sides.

The reader `public/PROBE` went through the path. Its counterpart is `origin/PROBE`, which is what
the origin gave the path for that very request, or else `origin`, a direct reader alongside.
"""

from collections import defaultdict, deque
from collections.abc import Iterator

from msgspec import Struct

from stream_harness.model.verdict import Held, Observation, Remark, Unsure, Violation
from stream_harness.rules.evidence import Evidence
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.gateway.crossing import told_by
from stream_harness.rules.gateway.honesty import LEFT_OPEN, left_open_for
from stream_harness.rules.server.timely import IDLE_LIMIT
from stream_harness.rules.wording import plural

ORIGIN, PUBLIC = "origin", "public"
PLAIN, GZIP, IDLE, CUT = "plain", "gzip", "idle", "cut"

# Events that come this close together came at once.
_BURST = 0.05
# The shortest hold, and the shortest silence, that is held against a path.
_NOTICEABLE = 0.5
_HARMFUL_PAUSE = 0.3
_OVERDUE = 1.5
# How many separate moments it takes for a stream to have a rhythm.
_RHYTHM = 10
_PLAY = "Use --play-origin or --listen to try it."


class _Pair(Struct, frozen=True):
    public: Exchange
    origin: Exchange

    @property
    def same_request(self) -> bool:
        return self.origin.reader != ORIGIN

    @property
    def encoding(self) -> str:
        headers = self.public.response.headers if self.public.response else {}
        return headers.get("content-encoding", "").lower().replace("identity", "")

    def accuse(self, symptom: str, message: str, expected: str, seen: str) -> Violation:
        surface = self.origin.surface
        assert surface
        return Violation(
            rule="timely",
            symptom=symptom,
            message=message,
            blame="path",
            profile=surface.profile,
            surface="path",
            level="error",
            expected=expected,
            seen=seen,
            conn=self.public.request.conn,
            reader=self.public.reader,
            faults=[fired.fault for fired in self.origin.fired],
        )

    @property
    def held(self) -> Held:
        assert self.origin.surface
        return Held("timely", self.origin.surface.profile, self.public.reader)


def is_path_trace(evidence: Evidence) -> bool:
    return any(exchange.reader == f"{PUBLIC}/{PLAIN}" for exchange in evidence.exchanges)


def was_paused(evidence: Evidence) -> bool:
    """A pause of ours makes events bunch up and streams fall silent, just as a path can."""
    return any(pause.seconds >= _HARMFUL_PAUSE for pause in evidence.pauses)


def check_path(evidence: Evidence) -> Iterator[Observation]:
    """Each `Unsure` names something that this trace did not exercise."""
    if was_paused(evidence):
        yield Unsure("The harness was paused, so the path's timing is not known.", fatal=True)
        return
    first = {exchange.reader: exchange for exchange in reversed(evidence.exchanges)}
    pairs = {}
    for probe in (PLAIN, GZIP, IDLE, CUT):
        origin = first.get(f"{ORIGIN}/{probe}") or first.get(ORIGIN)
        if (public := first.get(f"{PUBLIC}/{probe}")) and origin and origin.surface:
            pairs[probe] = _Pair(public, origin)
    if PLAIN in pairs and GZIP in pairs:
        yield from _holding(pairs[PLAIN], pairs[GZIP])
        yield from _closing(pairs.get(IDLE, pairs[PLAIN]))
        yield from _hiding(evidence, pairs.get(CUT, pairs[PLAIN]))


def _holding(plain: _Pair, packed: _Pair) -> Iterator[Observation]:
    expected = "each event as the origin sends it"
    for pair in (plain, packed):
        if not (seen := _hold(pair)):
            continue
        if pair.encoding or (pair is packed and not pair.public.response):
            message = (
                "The path compresses the stream, and holds events back while it does. "
                "Leave text/event-stream out of the types that it compresses."
            )
            yield pair.accuse("compressed-and-held", message, expected, seen)
        else:
            message = (
                "The path buffers the stream. Turn that off: for nginx, `proxy_buffering off`, "
                "or `X-Accel-Buffering: no` from the origin."
            )
            yield pair.accuse("buffered", message, expected, seen)
            if pair is plain and packed.encoding:
                yield Unsure("Holding back by compression: the buffering hides it.", "timely")
        return
    moments = _moments([event.t for event in plain.origin.delivered.events])
    brief = min(_span(plain.origin), _span(packed.origin)) < _NOTICEABLE
    if brief or not (_are_alike(plain) or moments >= _RHYTHM):
        reason = "Buffering and compression: the origin's events came too close together."
        yield Unsure(f"{reason} Use a slower stream, or --play-origin.", "timely")
    else:
        yield plain.held


def _span(stream: Exchange) -> float:
    events = stream.delivered.events
    return events[-1].t - events[0].t if events else 0


def _hold(pair: _Pair) -> str:
    """How events were held back, if they were. A path does so throughout; a hiccup is brief."""
    sent = [event.t for event in pair.origin.delivered.events]
    got = [event.t for event in pair.public.delivered.events]
    if alike := _are_alike(pair):
        places = _places(pair)
    else:
        # Where each reader gets a stream of its own, only their rhythms can be compared.
        places = [(at, at) for at in range(min(len(sent), len(got)))]
    bursts: list[list[float]] = []
    began = -1.0
    for at, place in places:
        if got[at] - began > _BURST:
            began = got[at]
            bursts.append([])
        bursts[-1].append(sent[place])
    spans = [burst[-1] - burst[0] for burst in bursts]
    beyond_chance = alike or _moments(sent[: len(got)]) >= max(_RHYTHM, 4 * len(bursts))
    if beyond_chance and sum(spans) >= max(_NOTICEABLE, _span(pair.origin) / 2):
        longest = bursts[spans.index(max(spans))]
        return f"{plural(len(longest), 'event')}, sent over {max(spans):.1f} s, came all at once"
    end = pair.public.end
    if alike and end and end.how != "eof":
        first_absent = places[-1][1] + 1 if places else 0
        overdue = [t for t in sent[first_absent:] if t < end.t - _OVERDUE]
        if overdue:
            waited = end.t - overdue[0]
            return f"{plural(len(overdue), 'event')} still had not come, after {waited:.1f} s"
    return ""


def _are_alike(pair: _Pair) -> bool:
    return 2 * len(_places(pair)) >= len(pair.public.delivered.fingerprints)


def _moments(times: list[float]) -> int:
    return len({t // _BURST for t in times})


def _places(pair: _Pair) -> list[tuple[int, int]]:
    """For each public event that the origin's reader also got, its index on both sides."""
    waiting: dict[int, deque[int]] = defaultdict(deque)
    for place, fingerprint in enumerate(pair.origin.delivered.fingerprints):
        waiting[fingerprint].append(place)
    return [
        (at, waiting[fingerprint].popleft())
        for at, fingerprint in enumerate(pair.public.delivered.fingerprints)
        if waiting[fingerprint]
    ]


def _silence_before(stream: Exchange, moment: float) -> float:
    return moment - max(
        (t for t in stream.arrivals if t < moment - _BURST), default=stream.request.t
    )


def _closing(pair: _Pair) -> Iterator[Observation]:
    end = pair.public.end
    if end and end.by == "server" and _outlived(pair, end.t):
        silence = _silence_before(pair.origin, end.t)
        clean = end.how == "eof" and pair.public.accepted
        # A stream of its own keeps its own time, so the other's silence says nothing of it.
        quiet = pair.same_request or _silence_before(pair.public, end.t) >= _NOTICEABLE
        if silence >= _NOTICEABLE and quiet:
            yield pair.accuse(
                "idle-closed",
                "The path closes a stream that is idle. Raise its timeout (for nginx, "
                "`proxy_read_timeout`), or have the origin send heartbeats more often.",
                "open for as long as the origin keeps it",
                f"{'ended cleanly' if clean else 'broken off'} after {silence:.1f} s of silence",
            )
            return
        if pair.same_request or not clean:
            message = "The path broke off a stream that the origin was still sending."
            seen = f"closed after {end.t - pair.public.request.t:.1f} s"
            yield pair.accuse("closed-early", message, "open until the origin ends it", seen)
            return
    silence = min(pair.origin.longest_silence, pair.public.longest_silence)
    if "stalls" in pair.origin.effects or silence >= IDLE_LIMIT:
        yield pair.held
        yield Remark(f"The path kept a stream open through {silence:.0f} s of silence.")
    else:
        advice = "" if pair.same_request else _PLAY
        reason = f"Closing of idle streams: the longest silence was {silence:.1f} s. {advice}"
        yield Unsure(reason.strip(), "timely")


def _outlived(pair: _Pair, moment: float) -> bool:
    """Whether the origin was still streaming when the path ended its side."""
    end = pair.origin.end
    if pair.same_request:
        return end is None or end.by == "client" or end.how == "open"
    return end is None or end.t > moment + _NOTICEABLE


def _hiding(evidence: Evidence, pair: _Pair) -> Iterator[Observation]:
    end, theirs, surface = pair.public.end, pair.origin.end, pair.origin.surface
    assert surface
    broke = theirs is not None and theirs.by == "server" and theirs.how in ("fin", "rst")
    together = end and theirs and abs(end.t - theirs.t) < _OVERDUE
    if not ("cuts" in pair.origin.effects or (broke and together)):
        reason = "A cut that becomes a clean end: the origin's stream never broke."
        yield Unsure(reason if pair.same_request else f"{reason} {_PLAY}", "timely")
    elif told_by(pair.public, pair.public.surface or surface) == "failure":
        yield pair.held
    elif end is None or end.by != "server":
        yield _left_open(evidence, pair)
    elif end.how == "eof":
        yield pair.accuse(
            "cut-became-clean-end",
            "The path ends a broken stream as if it were complete, so no client can tell. It "
            "needs HTTP/1.1 or later on both sides: for nginx, `proxy_http_version 1.1`.",
            "a broken connection, or an error event",
            "a clean end",
        )
    else:
        yield pair.held


def _left_open(evidence: Evidence, pair: _Pair) -> Observation:
    # A path that asks the origin again is still at work.
    *_, last = (stream for stream in evidence.exchanges if stream.reader == pair.origin.reader)
    waited = left_open_for(evidence, pair.public, last)
    if waited < LEFT_OPEN:
        return Unsure(
            "A cut that becomes a clean end: the path had not yet passed it on.", "timely"
        )
    return pair.accuse(
        "cut-not-passed-on",
        "The origin's connection broke, and the path left its reader's open, so the client hangs. "
        "Close the response when the origin's is aborted.",
        "a broken connection, or an error event",
        f"nothing for {waited:.0f} s",
    )
