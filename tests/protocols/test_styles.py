import pytest

from stream_harness.peers.embedded.styles import CRLF, LF, Style


@pytest.mark.parametrize("line_end", [LF, CRLF])
@pytest.mark.parametrize(
    "events",
    [b"data: a\n\n", b"data: a\r\n\r\n", b"id: 1\ndata: a\r\n\n", b"data: a\rb\r\n\r\n"],
)
def test_a_style_sets_each_line_end_and_keeps_a_bare_cr(events, line_end):
    lines = [line.removesuffix(b"\r") for line in events.split(LF)]
    assert Style(line_end, is_ascii=False).apply(events) == line_end.join(lines)


def test_a_style_in_ascii_escapes_as_json_does():
    styled = Style(LF, is_ascii=True).apply('data: "é\\n🐢"\r\n\r\n'.encode())
    assert styled == rb'data: "\u00e9\n\ud83d\udc22"' + b"\n\n"
