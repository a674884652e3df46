"""What the options of a run say must stay out of all that it writes."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from stream_harness.engine.configuration import headers_of, other_headers_of, profiles_of
from stream_harness.engine.deploy.options import command_in
from stream_harness.model.errors import HarnessError
from stream_harness.model.jsonvalue import parse
from stream_harness.model.settings import Settings
from stream_harness.traces.echoes import is_email_address
from stream_harness.traces.paths import is_opaque, private_segments
from stream_harness.traces.placeholders import is_kind, is_large_number
from stream_harness.traces.redaction import Redactor
from stream_harness.traces.secrets import names_credential

# Such as "user" or "tool_call": a protocol's own words, which its events and our messages use too.
_KEYWORD = re.compile(r"[a-z]{1,15}(?:[_./-][a-z]{1,15})*")
# An echo of a longer text is looked for piece by piece.
_PIECE = re.compile(r".{1,1000}", re.DOTALL)
_PASSWORD_IN_URL = re.compile(r"://[^\s:/@]*:([^\s/@$][^\s/@]*)@")
_URL = re.compile(r"""\w+://[^\s'"]+""")
# A whole argument or value, which has none of the dots and leading slashes of a file's name.
_WORD_IN_COMMAND = re.compile(r"""(?<![^\s='"])\w[\w+/-]+(?:==?(?!['"]))?(?![^\s;&|'"])""")
# NAME=VALUE, --name=VALUE or --name VALUE.
_SETTING_IN_COMMAND = re.compile(
    r"""(?<![\w-])(\w+(?==)|--[\w-]+)[= ]('[^']+'|"[^"]+"|[^\s;&|-][^\s;&|]*)"""
)


def redactor_for(settings: Settings, for_golden: bool = False) -> Redactor:
    """A golden trace keeps what its stream repeats of the input, since later runs must match it."""
    redactor = Redactor(profiles=profiles_of(settings)[0], guesses=not for_golden)
    for name, value in given_headers(settings):
        redactor.add_header(name, value)
    for url in settings.target_urls:
        redactor.add_url(url)
    for secret in secrets_in_commands(settings):
        redactor.add_secret(secret)
    redactor.add_url(settings.gateway_url or "")
    if not for_golden:
        for value in _inputs(settings):
            add_input(redactor, value)
    return redactor


def given_headers(settings: Settings) -> list[tuple[str, str]]:
    """Those of both users."""
    return [*headers_of(settings).items(), *other_headers_of(settings).items()]


def secrets_in_commands(settings: Settings) -> Iterator[str]:
    """A server that fails may print the passwords and keys that its command gave it."""
    for option in filter(None, (settings.target_cmd, settings.restart_cmd)):
        with suppress(HarnessError):
            command = command_in(option)
            yield from _PASSWORD_IN_URL.findall(command)
            for name, value in _SETTING_IN_COMMAND.findall(command):
                if names_credential(name, "transport") and not value.startswith(("$", '"$')):
                    yield value.strip("'\"")
            # The rest is for a secret under a name that does not say so.
            for word in _WORD_IN_COMMAND.findall(command):
                if is_opaque(word.replace("/", "-")) and not _names_a_file(word):
                    yield word
            for url in _URL.findall(command):
                yield from (segment[0] for segment in private_segments(url))
                query = parse_qsl(url.partition("?")[2])
                yield from (value for _, value in query if is_opaque(value))


def _names_a_file(word: str) -> bool:
    return os.path.exists(word) or shutil.which(word) is not None


def add_input(redactor: Redactor, value: Any) -> None:
    """Takes every text inside a JSON value as a secret."""
    pending = [("", value)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += [(str(name), item) for name, item in value.items()]
            pending += [("", name) for name in value if is_email_address(str(name))]
        elif isinstance(value, list):
            pending += [(key, item) for item in value]
        elif isinstance(value, str) and not _KEYWORD.fullmatch(value):
            for piece in _PIECE.findall(value):
                redactor.add_secret(piece)
        elif is_large_number(value) or (isinstance(value, str) and not is_kind(key, value)):
            redactor.add_field(key, str(value))


def _inputs(settings: Settings) -> Iterator[Any]:
    """A file that cannot be read is passed over here, and refused by whatever needs it."""
    if not (settings.input or settings.respond or settings.workload):
        return
    # Imported late, since a proxy has no input and should start quickly.
    from stream_harness.model.documents import read_bytes, read_document
    from stream_harness.model.scenario import Workload

    for text in filter(None, (settings.input, settings.respond)):
        if not text.startswith("@"):
            yield parse(text)
        elif _can_be_read_twice(text[1:]):
            with suppress(HarnessError):
                yield parse(read_bytes(Path(text[1:])).decode("utf-8-sig", "replace"))
    if settings.workload and _can_be_read_twice(settings.workload):
        with suppress(HarnessError):
            for job in read_document(Path(settings.workload), Workload).runs:
                yield [job.input, job.respond]


def _can_be_read_twice(path: str) -> bool:
    """A pipe cannot."""
    return Path(path).is_file()


@contextmanager
def redacted_errors(settings: Settings) -> Iterator[None]:
    """An error may quote the target, which may quote our credentials."""
    try:
        yield
    except HarnessError as error:
        error.args = (redactor_for(settings).text(str(error)),)
        raise
