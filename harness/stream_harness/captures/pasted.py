"""What terminals, editors and logs do to a stream that was saved as text.

Damage that can be undone for certain is undone. The rest is refused with its cause, since a guess
could hide a server's fault or invent one.
"""

import re
from itertools import pairwise

from stream_harness.captures.curl_text import DECORATION, METER
from stream_harness.captures.source import CaptureFile

_SAVE_AGAIN = "save the stream straight to a file, as with `curl -sSN URL -o FILE`"
_FIELD = re.compile(r"(?:data|event|id|retry)?:")
_PREFIXED_DATA = re.compile(r"(?P<prefix>[^\"{]{0,100}?[\s\]|>:])data: ?\S")
_CURL_REMARK = re.compile(r"(?:[\d:.]+ )?(?:\[[\dx-]+\] )?(?:[*<>] |[{}] \[|curl: )")
_CURL_LINE_WITH_CR = re.compile(
    rb"(?:\A|\r)(?:(?:< )?HTTP/[\d.]+ \d{3}|[\d:. ]*=> Send header)[^\r\n]*\r+[^\r\n]"
)
_JSON_LINE = re.compile(rb'^[ \t]*\{[ \t]*"', re.MULTILINE)
_USUAL_WINDOWS = (72, 76, 78, 79, 80, 100, 120, 132)
_NARROWEST_WINDOW = 40
_WIDEST_WINDOW = 500


def remove_progress_meter(source: CaptureFile) -> None:
    """With `2>&1`, curl's meter lands between any two bytes of the body."""
    if METER.search(source.head):
        source.rewrite(lambda content: DECORATION.sub(b"", content))


def undo_terminal_line_ends(source: CaptureFile) -> None:
    """`script`, `ssh -t` and `docker run -t` put a CR before each LF, even one that has its own."""
    if b"\r\r\n\r\r\n" in source.head:
        source.rewrite(lambda content: content.replace(b"\r\r\n", b"\r\n"))


def refuse_lone_carriage_returns(source: CaptureFile) -> None:
    """A stream may end its lines so, but curl does not, and its byte counts no longer hold."""
    if b"\n" not in source.head.rstrip() and _CURL_LINE_WITH_CR.search(source.head):
        cause = "the lines of this curl log end in CR alone; save it with LF or CRLF line ends"
        raise source.error(cause, "line 1")


def refuse_event_as_title(source: CaptureFile, start: int) -> None:
    """What stands above JSON Lines is skipped, and a damaged first event must not go with it."""
    if found := _JSON_LINE.search(source.head, 0, start):
        line = source.head.count(b"\n", 0, found.start()) + 1
        cause = "each line must be one JSON object, with no indent before it and no comma after it"
        raise source.error(cause, f"line {line}")


def refuse_damaged_text(source: CaptureFile, start: int = 0) -> None:
    """Looks at the head of the file, from `start` on."""
    lines = re.split(r"\r*\n", source.head[start:].decode(errors="replace"))
    first_line = source.head.count(b"\n", 0, start) + 1
    for check in (_prefixed, _no_break_spaces, _double_spaced, _padded, _wrapped):
        if found := check(lines):
            index, cause = found
            raise source.error(cause, f"line {first_line + index}")


def _prefixed(lines: list[str]) -> tuple[int, str] | None:
    if any(line.startswith("data:") or "\rdata:" in line for line in lines):
        return None
    prefixes = [
        (index, found["prefix"])
        for index, line in enumerate(lines)
        # A Content-Security-Policy header may allow `img-src data:`.
        if not _FIELD.match(line) and (found := _PREFIXED_DATA.match(line)) and "-src " not in line
    ]
    if len(prefixes) < 2:
        return None
    index, prefix = prefixes[0]
    return index, (
        f"the stream's lines have {prefix!r} before them, as in a log or a quote; "
        f"cut that off each line and keep the blank ones, or {_SAVE_AGAIN}"
    )


def _no_break_spaces(lines: list[str]) -> tuple[int, str] | None:
    """A token may begin with one, but JSON, an event's name or its id does not."""
    for index, line in enumerate(lines):
        if line.startswith(('data:\xa0{"', "event:\xa0", "id:\xa0")):
            return index, (
                "a no-break space follows the field's name, as in text copied from a web page; "
                f"replace those with ordinary spaces, or {_SAVE_AGAIN}"
            )
    return None


def _double_spaced(lines: list[str]) -> tuple[int, str] | None:
    """Every line is followed by a blank one, and so is the blank line that ends an event."""
    filled = [index for index, line in enumerate(lines) if line]
    steps = list(pairwise(filled))
    if any((after - index) % 2 for index, after in steps):
        return None
    if all(after - index == 2 for index, after in steps):
        return None
    for index, after in steps:
        # Between events that are one line each, more blank lines change nothing.
        if after - index == 2 and not lines[index].startswith((":", "retry:")):
            return index, (
                "the text is double-spaced, which splits each event into its lines; "
                f"remove every second line with `sed 'n;d'`, or {_SAVE_AGAIN}"
            )
    return None


def _padded(lines: list[str]) -> tuple[int, str] | None:
    data = [index for index, line in enumerate(lines) if line.startswith("data:")]
    between = range(data[0], data[-1]) if data else ()
    blank = [index for index in between if not lines[index].strip()]
    remedy = f"strip the spaces at the ends of lines, or {_SAVE_AGAIN}"
    if blank and all(lines[index] for index in blank):
        return blank[0], f"the blank lines hold spaces, so they end no event; {remedy}"
    # A token may well end in a space, but an event's name or id does not.
    fields = [lines[index] for index in between if _FIELD.match(lines[index])]
    has_names = any(line.startswith(("event:", "id:")) for line in fields)
    if has_names and all(line.endswith((" ", "\t")) for line in fields):
        return data[0], f"every line ends in spaces, which change names and ids; {remedy}"
    return None


def _wrapped(lines: list[str]) -> tuple[int, str] | None:
    """A server's stray line break can fall anywhere. A window's falls where the line is full."""
    broken = [
        index
        for index, (line, rest) in enumerate(pairwise(lines[:-1]))
        if line.startswith("data:")
        and rest.strip()
        and not _FIELD.match(rest)
        and not _CURL_REMARK.match(rest)
    ]
    if not broken:
        return None
    for width_of in (len, _width_in_bytes):
        # A title or a command above the stream was not necessarily wrapped with it.
        width = max(map(width_of, lines[broken[0] :]))
        filled = (f"{lines[index]} {lines[index + 1].split()[0]}" for index in broken)
        is_full = all(width_of(line) >= width for line in filled)
        is_no_accident = len(broken) > 1 or width in _USUAL_WINDOWS
        if is_full and is_no_accident and _NARROWEST_WINDOW <= width <= _WIDEST_WINDOW:
            return broken[0], (
                f"long lines are wrapped at about {width} columns, as a terminal or an email does "
                f"it; {_SAVE_AGAIN}"
            )
    return None


def _width_in_bytes(line: str) -> int:
    return len(line.encode())
