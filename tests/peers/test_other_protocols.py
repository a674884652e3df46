"""The official SDKs through the gate."""

import pytest

from expected_findings import FEW_LIMITS, assert_exact_findings
from gates import gate
from releases import python_client

pytestmark = pytest.mark.peers


@pytest.mark.parametrize("client", ["openai", "anthropic", "mcp"])
async def test_findings(client):
    assert_exact_findings(client, await gate(FEW_LIMITS, **python_client(client, client)))
