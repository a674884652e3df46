"""A gateway's script fails on the flawed gateway, and passes on an honest one."""

import asyncio
from pathlib import Path

import pytest

from flawed import gateways
from gates import gate, together

pytestmark = pytest.mark.peers

HAS_HTTPX = Path(__file__).parents[2] / ".peers/httpx-sse/bin/python"
KINDS = [
    *(gateways.MakesUpSuccess, gateways.DecodesEachRead),
    *(gateways.DropsUsage, gateways.WritesAfterTheEnd, gateways.EndsQuietly),
    *(gateways.AppendsItsError, gateways.ErrsInAnotherProtocol),
    *(gateways.NeverPassesACutOn, gateways.RetriesInMidStream),
]


async def status_of(script, settings):
    environment = {"LISTEN_PORT": settings["listen"].rpartition(":")[2]}
    command = [HAS_HTTPX, script, settings["gateway_url"]]
    process = await asyncio.create_subprocess_exec(*command, env=environment)
    return await process.wait()


async def statuses_of(flawed, out, honest=gateways.ByteRelay):
    async with gateways.running(flawed.kind, flawed.profile) as settings:
        result = await gate(flawed.cases, out=str(out), **settings)
        [finding] = [found for found in result.findings if found.id == flawed.finding]
        assert finding.script, finding.no_script
        before = await status_of(finding.script, settings)
    async with gateways.running(honest, flawed.profile) as settings:
        return before, await status_of(finding.script, settings)


def test_a_script_turns_from_1_to_0(tmp_path):
    chosen = [flawed for flawed in gateways.GATEWAYS if flawed.kind in KINDS]
    statuses = together({flawed.kind: statuses_of(flawed, tmp_path) for flawed in chosen})
    assert statuses == dict.fromkeys(KINDS, (1, 0))


async def test_a_script_plays_the_rest_of_a_stream_that_the_gateway_left(tmp_path):
    [flawed] = [each for each in gateways.GATEWAYS if each.kind is gateways.ParsesEachRead]
    # Unlike a relay of bytes, this one fails a stream that ends early.
    assert await statuses_of(flawed, tmp_path, gateways.Rechunker) == (1, 0)
