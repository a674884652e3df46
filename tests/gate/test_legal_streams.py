"""Each kind of legal variation catches a client that trips on it, and no sound one."""

import pytest

from flawed.parsers import PARSERS, AddsUpToolCalls, CountsTokens
from gates import gate, ids, together
from stream_harness.peers.reference.follower import Follower


class ShowsAWholeLineAtOnce(Follower):
    """Sound: like a streaming JSON decoder, it does not wait for the newline."""

    async def _body(self, request):
        url, parser = self.endpoint.url + request.url, self.surface.format.parser()
        async with self.endpoint.session.post(url, data=request.body) as response:
            async for chunk in response.content.iter_any():
                for block in parser.feed(chunk) + parser.finish():
                    yield block


@pytest.fixture(scope="module")
def results():
    flawed = {kind: gate(kind.cases, follower=kind) for kind in PARSERS}
    sound = {
        Follower: gate(" or ".join(kind.cases for kind in PARSERS), follower=Follower),
        CountsTokens: gate(CountsTokens.cases, follower=CountsTokens),
        AddsUpToolCalls: gate(AddsUpToolCalls.cases, follower=AddsUpToolCalls),
        ShowsAWholeLineAtOnce: gate(
            "ollama/stream/resume-after-cut[blank", follower=ShowsAWholeLineAtOnce
        ),
    }
    return together(flawed | sound)


@pytest.mark.parametrize("kind", PARSERS, ids=lambda kind: kind.__name__)
def test_a_flawed_parser_gets_its_own_finding(results, kind):
    (found,) = ids(results[kind])
    assert found.startswith(kind.finding)


@pytest.mark.parametrize(
    "kind",
    [Follower, CountsTokens, AddsUpToolCalls, ShowsAWholeLineAtOnce],
    ids=lambda kind: kind.__name__,
)
def test_a_sound_client_passes(results, kind):
    assert (results[kind].verdict, ids(results[kind])) == ("pass", [])
