"""Decides which of the values in requests and headers are worth looking for in streams."""

import re
from base64 import b64decode
from contextlib import suppress
from urllib.parse import unquote

from stream_harness.traces.echoes import KnownSecrets, is_email_address, looks_random
from stream_harness.traces.placeholders import SCHEME
from stream_harness.traces.secrets import SESSION_COOKIE, names_credential, names_cursor

# A proxy that runs for hours stops guessing, so that its memory does not grow.
_MOST_GUESSES = 10_000
_NAMES_ID = re.compile(r"(?:\b|_)ids?$|[a-z]Ids?$")
_NESTED_PARAMETER = re.compile(r"(?<=[?&#])([^=&#?]+)=([^&#]*)")
_FORM_PART = re.compile(r'name="([^"]{1,100})"\r?\n\r?\n([^\r\n]+)')


class SecretLearner:
    """Adds credentials to `known`. With `guesses`, it adds random-looking values of any name."""

    def __init__(self, known: KnownSecrets, guesses: bool) -> None:
        self._known = known
        self._guesses_left = _MOST_GUESSES if guesses else 0

    def consider(self, name: str, value: str) -> None:
        if name == "set-cookie":
            for cookie in re.split("[\n,]", value):
                cookie_name, _, cookie_value = cookie.partition(";")[0].partition("=")
                self.consider(cookie_name, cookie_value)
        elif name == "sec-websocket-protocol":
            # A browser cannot set headers on a WebSocket, so keys travel as subprotocols.
            for offer in value.split(","):
                self.consider("", offer.strip())
        elif names_credential(name, "payload"):
            self._add(value)
        elif names_cursor(name):
            return
        elif SESSION_COOKIE.search(name) and any(map(str.isdigit, value)) and " " not in value:
            self._add(value)
        elif self._guesses_left and _may_be_private(name, value):
            self._guesses_left -= 1
            self._add(value)
        if "=" in (decoded := unquote(value)):
            # It can be a URL to go on to, or a multipart form, with credentials of its own.
            nested = _NESTED_PARAMETER.findall(decoded) + _FORM_PART.findall(value)
            for nested_name, nested_value in nested:
                if names_credential(nested_name, "transport"):
                    self._add(nested_value)

    def _add(self, value: str) -> None:
        secret = SCHEME.sub("", value.strip(' "'), count=1)
        self._known.add(secret)
        self._known.add(unquote(secret))
        if value.lower().startswith("basic "):
            with suppress(ValueError):
                user, _, password = b64decode(secret).decode().partition(":")
                self._known.add(password or user)


def _may_be_private(name: str, value: str) -> bool:
    return not _NAMES_ID.search(name) and (looks_random(value) or is_email_address(unquote(value)))
