"""A draft profile: keys with the reason for each, and what could not be told."""

import json
import re
import textwrap
from typing import Any

from msgspec import Struct

from stream_harness.traces.redaction import Redactor

_WIDTH = 96
# What a trace has in place of a request's own values.
_PLACEHOLDER = re.compile(r"hidden-\d")
_SECTIONS = ("name", "framing", "request", "resume", "events", "text", "serve")


class DraftEntry(Struct, frozen=True):
    key: str
    value: Any
    reason: str
    # Written as a comment, for the user to complete.
    is_suggestion: bool


class Draft:
    """Every value passes through the redactor on its way in."""

    def __init__(self, redactor: Redactor) -> None:
        self.redactor = redactor
        self.entries: list[DraftEntry] = []
        self.guessed: list[str] = []
        self.unknown: list[str] = []

    def state(self, key: str, value: Any, reason: str = "") -> None:
        """Adds what the capture shows outright."""
        shown = self.redactor.value(value)
        self.entries.append(DraftEntry(key, shown, reason, False))
        if key.startswith(("request", "resume")) and (
            shown != value or _PLACEHOLDER.search(_flow(value))
        ):
            self.unknown.append(f"{key}: a part is hidden, as it may be secret. Fill it in to gate")

    def guess(self, key: str, value: Any, reason: str) -> None:
        self.state(key, value, f"A guess: {reason}.")
        self.guessed.append(f"{key}: {_flow(self.entries[-1].value)} ({reason})")

    def assume(self, key: str, value: Any, advice: str) -> None:
        """Adds a key that is needed, though nothing shows its value."""
        self.state(key, value, f"Not seen: {advice}.")
        stand_in = _flow(self.entries[-1].value)
        self.unknown.append(f"{key}: {advice}. The draft needs a value, so it has {stand_in}")

    def suggest(self, key: str, value: Any, advice: str) -> None:
        self.entries.append(
            DraftEntry(key, self.redactor.value(value), f"Not seen: {advice}.", True)
        )
        self.unknown.append(f"{key}: {advice}")

    def value_of(self, key: str) -> Any:
        stated = (entry for entry in self.entries if not entry.is_suggestion)
        return next((entry.value for entry in stated if entry.key == key), None)

    def as_yaml(self) -> str:
        lines = ["# Drafted by `stream-harness init`. docs/profiles.md describes every key."]
        for section in _SECTIONS:
            entries = [entry for entry in self.entries if entry.key.partition(".")[0] == section]
            if any("." in entry.key for entry in entries):
                lines.append(f"{section}:")
            for entry in entries:
                lines += _lines_of(entry)
        return "\n".join(lines) + "\n"


def _lines_of(entry: DraftEntry) -> list[str]:
    indent = "  " if "." in entry.key else ""
    comment = f"{indent}# "
    reason = "".join(letter if letter.isprintable() else "?" for letter in entry.reason)
    lines = textwrap.wrap(reason, _WIDTH, initial_indent=comment, subsequent_indent=comment)
    start = f"{comment if entry.is_suggestion else indent}{entry.key.rpartition('.')[2]}:"
    value = entry.value
    if isinstance(value, str) and value.endswith("\n") and value.replace("\n", "").isprintable():
        block = textwrap.indent(value.rstrip("\n"), indent + "  ")
        return [*lines, f"{start} |", block]
    return [*lines, f"{start} {_flow(value)}"]


def _flow(value: Any) -> str:
    """JSON is YAML, and leaves no doubt about what is text."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else _escaped(letter) for letter in text)


def _escaped(letter: str) -> str:
    return f"\\u{ord(letter):04x}" if ord(letter) <= 0xFFFF else f"\\U{ord(letter):08x}"
