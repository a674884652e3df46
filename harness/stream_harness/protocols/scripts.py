"""What a protocol supplies to the scripts that show a bug without the harness."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stream_harness.model.trace import Request
from stream_harness.protocols.base import Profile, Subscription, Surface, load_part


@dataclass(frozen=True)
class ServerCode:
    """A Jinja template of the functions that docs/scripts.md lists, and its values."""

    template: Path
    values: dict[str, Any]
    # Whether the stream is there before anyone asks for it, and has no end.
    is_feed: bool = False
    # Whether a second reader would disturb the first.
    has_one_reader: bool = False


class ScriptSupport:
    def server_code(
        self, surface: Surface, requests: list[Request], has_input: bool
    ) -> ServerCode | None:
        """How a script starts and resumes this stream, if it can.

        `requests` are those of the trace, up to the accused one. They are not redacted. With
        `has_input`, the user gave an input, which the script must take from `INPUT`.
        """
        return None

    def replies(self, surface: Surface, subscription: Subscription) -> dict[str, str]:
        """JSON bodies by "METHOD path", for calls that a mended client may begin to make."""
        return {}


def script_support(profile: Profile) -> ScriptSupport:
    support: ScriptSupport = load_part(profile.scripts or ScriptSupport)()
    return support
