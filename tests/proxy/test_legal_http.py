"""HTTP that is legal and rare gets through the proxy with its meaning whole."""

import gzip

import pytest

from proxy.rig import E1, E2, LAST, SSE_HEAD, chunks, get, rig, sized

PACKED = SSE_HEAD.replace(b"chunked", b"gzip, chunked") + chunks(gzip.compress(E1 + E2)) + LAST


def with_header(header):
    return SSE_HEAD.replace(b"\r\n", b"\r\n" + header + b"\r\n", 1)


async def test_spaces_in_a_chunk_line():
    async with rig(SSE_HEAD + b"%x ; a=b\r\n%b\r\n" % (len(E1), E1) + LAST) as it:
        assert (await it.fetch()).body == E1
    assert it.ends == [("server", "eof")]


async def test_a_transfer_coding_keeps_its_label_and_is_recorded_undone():
    async with rig(PACKED) as it:
        reply = await it.fetch()
    assert b"Transfer-Encoding: gzip, chunked" in reply.head
    assert gzip.decompress(reply.body) == it.body("both") == E1 + E2


async def test_a_transfer_coding_is_undone_for_a_fault_and_for_an_old_client():
    async with rig(PACKED, "drop:event=1") as it:
        faulted = await it.fetch()
        old = await it.fetch(get().replace(b"HTTP/1.1", b"HTTP/1.0"))
    assert (faulted.body, old.wire) == (E2, E1 + E2)
    assert b"gzip" not in faulted.head + old.head


async def test_a_request_keeps_its_transfer_coding():
    body = chunks(gzip.compress(b"{}")) + LAST

    async def echo(reader, writer):
        writer.write(sized(await reader.readexactly(len(body))))

    async with rig(echo) as it:
        request = get("/", "Transfer-Encoding: gzip, chunked").replace(b"GET", b"POST") + body
        assert (await it.fetch(request)).wire == body
    assert b"Transfer-Encoding: gzip, chunked" in it.requests[0]


async def test_headers_named_in_connection_go_no_further():
    async with rig(sized(b"ok", "Connection: X-Hop, content-length", "x-hop: 1", "X-End: 1")) as it:
        reply = await it.fetch(get("/", "Connection: X-Hop", "x-hop: 1", "X-End: 1"))
    for head in (reply.head, it.requests[0]):
        assert b"X-End" in head and b"x-hop" not in head.lower()
    assert b"Content-Length: 2" in reply.head


@pytest.mark.parametrize("word", [b"none", b"identity", b"UTF-8", b""])
async def test_a_content_encoding_that_names_no_coding(word):
    head = with_header(b"Content-Encoding: " + word)
    async with rig(head + chunks(E1, E2) + LAST, "drop:event=1") as it:
        faulted, plain = await it.fetch(), await it.fetch()
    assert (faulted.body, plain.body, it.body("sent")) == (E2, E1 + E2, (E1 + E2) * 2)
    assert b"Content-Encoding" in faulted.head


async def test_interim_responses_are_passed_on():
    hints = b"HTTP/1.1 103 Early Hints\r\nLink: </a>"
    async with rig(hints + b"\r\n\r\n" + sized(b"ok")) as it:
        reply = await it.fetch()
    assert reply.head == hints and reply.wire.endswith(b"\r\n\r\nok")


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("127.0.0.1:80", 200),
        ("[::1]:80", 200),
        ("LOCALHOST", 200),
        ("app.localhost:1", 200),
        ("host.docker.internal", 200),
        ("rebound.example.com:80", 403),
        ("localhost.example.com.", 403),
        ("127.0.0.1.example.com", 403),
    ],
)
async def test_a_host_that_could_have_been_rebound_is_refused(host, status):
    async with rig() as it:
        reply = await it.fetch(get().replace(b"Host: proxy", b"Host: " + host.encode()))
    assert (reply.status, len(it.requests)) == (status, int(status == 200))
