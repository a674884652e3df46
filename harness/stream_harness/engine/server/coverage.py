"""What a target's graphs never exercised, which is therefore not covered rather than passed."""

from stream_harness.protocols.langgraph.events import CHANNELS, EventStream, channel_of
from stream_harness.rules.evidence import Evidence

_TRAITS = {
    "succeeded": "a run that succeeds: none did, so check the input and the server's own log",
    "nested": "subgraphs and namespaces: no run had one",
    "interrupted": "interrupts: no run paused",
    "failed": "failures: no run failed",
    "long": "races at a rejoin: no run streamed long enough to make one likely",
}


class Coverage:
    def __init__(self) -> None:
        self._channels: set[str] = set()
        self._traits: set[str] = set()
        self._watched_events = False

    def add(self, evidence: Evidence, traits: set[str]) -> None:
        self._traits |= traits
        for source in evidence.sources:
            if source.witness and isinstance(source.surface, EventStream):
                self._watched_events = True
                self._channels.update(map(channel_of, source.witness.sent.events))

    def gaps(self, profiles: list[str]) -> list[str]:
        if not any(name.startswith("langgraph") for name in profiles):
            return []
        gaps = [text for trait, text in _TRAITS.items() if trait not in self._traits]
        named = any(channel.startswith("custom:") for channel in self._channels)
        silent = [name for name in CHANNELS if name not in self._channels]
        silent += ["custom:<name>"] * (not named)
        if silent and self._watched_events:
            gaps.append(f"channels that no run sent anything on: {', '.join(silent)}")
        return gaps
