"""Hides what an error's body may say of a person, and keeps what says why the request failed.

The body may be cut short, or be quoted as Python prints it, so it is searched and not parsed.
"""

import re
from http import HTTPStatus

from stream_harness.traces.echoes import EMAIL_ADDRESS, looks_random
from stream_harness.traces.filler import fill_keeping_json

# The last word of a key whose value explains an error.
_EXPLAINING = re.compile(
    rb"(?:errors?|message|msg|details?|description|reason|cause|hint|title|type|kind|code|status"
    rb"|loc|param|field|method|jsonrpc|version|limit|after|delay)$",
    re.IGNORECASE,
)
_OF_A_PERSON = re.compile(rb"zip|post|job|marital|blood|country|pin", re.IGNORECASE)
_JSON_TOKEN = re.compile(
    rb"""(?:"(?P<double>(?:[^"\\]|\\.)*+)"?|(?<![\w])'(?P<single>(?:[^'\\]|\\.)*+)'?)"""
    rb"""(?P<colon>\s*:)?|(?P<number>(?<![\w.])\d{4,})"""
)
# What may stand between two tokens of one JSON value.
_BETWEEN_TOKENS = re.compile(rb"(?:[\s\d\[\]{},.eE+-]|[Tt]rue|[Ff]alse|null|None)*+")
# Not inside a word or one of JSON's escapes.
_WORD_START = rb"(?:(?<![\w.%+\\-])|(?<=\\[nrt])|(?<=\\u[0-9a-f]{4}))"
_CAPITALISED = rb"[A-Z][a-z\x80-\xff]{1,30}+"
_PERSONAL_FORMS = (
    EMAIL_ADDRESS.pattern.encode(),
    # A phone, a card, a date of birth, or the address of another machine.
    rb"(?<!\d:)(?!127\.0\.0\.)\+?\d(?:[ ().-]{,2}\d){6,}",
    rb"(?P<name>%s(?: %s)+(?![\w-]))" % (_CAPITALISED, _CAPITALISED),
    rb"(?P<token>[A-Za-z0-9]{12,})",
)
_IN_PROSE = re.compile(rb"%s(?:%s)" % (_WORD_START, b"|".join(_PERSONAL_FORMS)))
_STATUS_WORDS = {word.encode() for status in HTTPStatus for word in status.phrase.split()}
_STATUS_WORDS |= set(b"Access Denied Invalid Missing Rate Limit Exceeded Token Key The".split())
# As our own messages and those of clients begin to quote an error response.
_QUOTED_RESPONSE = re.compile(r"(?:^|HTTP |(?i:code|status)\W{1,3})[45]\d\d\b(.+)")


def without_personal_data(body: bytes) -> bytes:
    """It keeps its length, and JSON stays valid."""
    return _IN_PROSE.sub(_filled_prose, _without_other_fields(body))


def without_personal_data_in_quotes(text: str) -> str:
    """For a message, in which an error's body follows its status to the end of the line."""

    def hide(found: re.Match[str]) -> str:
        body = without_personal_data(found[1].encode(errors="replace"))
        return found[0].removesuffix(found[1]) + body.decode(errors="replace")

    return _QUOTED_RESPONSE.sub(hide, text)


def _without_other_fields(body: bytes) -> bytes:
    hidden = bytearray(body)
    is_private, previous_end = False, 0
    for token in _JSON_TOKEN.finditer(body):
        start, end = max(token.span(group) for group in ("double", "single", "number"))
        if token["colon"]:
            key = body[start:end]
            is_private = not _EXPLAINING.search(key) or bool(_OF_A_PERSON.match(key))
        elif not _BETWEEN_TOKENS.fullmatch(body, previous_end, token.start()):
            is_private = False
        elif is_private:
            hidden[start:end] = fill_keeping_json(body[start:end])
        previous_end = token.end()
    return bytes(hidden)


def _filled_prose(found: re.Match[bytes]) -> bytes:
    if found["name"] and _STATUS_WORDS.issuperset(found["name"].split()):
        return found[0]
    if found["token"] and not found[0].isdigit() and not looks_random(found[0].decode()):
        return found[0]
    return fill_keeping_json(found[0])
