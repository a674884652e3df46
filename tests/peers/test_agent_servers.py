"""Servers on the AI SDK, ag-ui-protocol and a2a-sdk through the gate."""

import pytest

from agent_servers import PROFILES, agent_servers, input_for
from gates import gate, ids, together

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def results():
    with agent_servers() as urls:
        return together(
            {
                profile: gate(target_url=url, profile=[profile], input=input_for(profile, "answer"))
                for profile, url in urls.items()
            }
        )


def test_each_is_sound_and_is_resumed_where_its_protocol_allows(results):
    assert {
        name: (result.verdict, ids(result)) for name, result in results.items()
    } == dict.fromkeys(PROFILES, ("pass", []))
    resumed = {
        name
        for name, result in results.items()
        if any("resume-complete" in rules for rules in result.evidence.values())
    }
    assert resumed == {"ai-sdk", "a2a"}
