"""The relay between a server and its store, against a store that echoes."""

import asyncio

import pytest

from ports import free_port
from stream_harness.engine.deploy.options import Store
from stream_harness.engine.deploy.relay import StoreRelay
from stream_harness.model.errors import TargetError


@pytest.fixture
async def relay():
    async def echo(reader, writer):
        try:
            while data := await reader.read(1 << 16):
                writer.write(data)
        except ConnectionError:
            pass
        writer.close()

    async with await asyncio.start_server(echo, "127.0.0.1", 0) as store:
        port = store.sockets[0].getsockname()[1]
        async with StoreRelay(Store("echo", "127.0.0.1", port)) as relay:
            yield relay


async def link_through(relay):
    reader, writer = await asyncio.open_connection(*relay.address.split(":"))
    writer.write(b"ping")
    assert await reader.readexactly(4) == b"ping"
    return reader, writer


async def test_it_passes_everything_on_and_then_the_end(relay):
    assert not relay.was_used
    reader, writer = await link_through(relay)
    data = bytes(range(256)) * 4096
    writer.write(data)
    writer.write_eof()
    assert await reader.read() == data
    assert relay.was_used
    writer.close()


async def test_a_reset_ends_each_link_and_takes_new_ones(relay):
    reader, _ = await link_through(relay)
    relay.reset()
    with pytest.raises(ConnectionResetError):
        await reader.read()
    (await link_through(relay))[1].close()


async def test_a_reset_of_listeners_spares_a_link_that_asks_and_is_answered():
    stores_ends = asyncio.Queue()
    server = asyncio.start_server(lambda _, end: stores_ends.put_nowait(end), "127.0.0.1", 0)
    async with (
        await server as store,
        StoreRelay(Store("news", *store.sockets[0].getsockname())) as relay,
    ):
        # The relay has tried the store once.
        (await stores_ends.get()).close()

        async def link_that_got(messages):
            reader, writer = await asyncio.open_connection(*relay.address.split(":"))
            end = await stores_ends.get()
            for _ in range(messages):
                end.write(b"news")
                await reader.readexactly(4)
            return reader, writer, end

        asker, listener = await link_that_got(1), await link_that_got(2)
        relay.reset(only_listeners=True)
        with pytest.raises(ConnectionResetError):
            await listener[0].read()
        asker[2].write(b"more")
        assert await asker[0].readexactly(4) == b"more"
        for writer in (*asker[1:], *listener[1:]):
            writer.close()


async def test_a_stall_holds_bytes_back_and_loses_none(relay):
    reader, writer = await link_through(relay)
    stall = asyncio.create_task(relay.stall(0.1))
    writer.write(b"late")
    assert await reader.readexactly(4) == b"late"
    assert stall.done()
    writer.close()


async def test_a_refusal_lasts_until_the_port_is_open_again(relay):
    refusal = asyncio.create_task(relay.refuse(0.2))
    await asyncio.sleep(0)
    with pytest.raises(ConnectionRefusedError):
        await link_through(relay)
    await refusal
    (await link_through(relay))[1].close()


async def test_a_store_that_is_not_there_is_named():
    with pytest.raises(TargetError, match="cannot reach the store redis"):
        async with StoreRelay(Store("redis", "127.0.0.1", free_port())):
            pass
