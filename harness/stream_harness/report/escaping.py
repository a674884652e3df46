"""Keeps text from a stream or a user from acting on a terminal or breaking XML."""

import re

# Control characters, line separators, direction overrides, and what XML cannot hold.
_UNSAFE = re.compile(
    "[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def visible(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
