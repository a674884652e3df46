"""The plain way to search: one Hypothesis example at a time, over one shared httpx client.

Arms 1 to 5 faults, and reads a stream for each. It judges nothing. Prints examples a second.
"""

import sys
import time
from contextlib import suppress

from hypothesis import HealthCheck, given, settings

from stream_harness.strategies import schedules

peer_packages, proxy, control, examples = sys.argv[1:]
sys.path.insert(0, peer_packages)
import httpx  # noqa: E402

client = httpx.Client(trust_env=False)
times = []


# Waits are left out, since this loop could only sit through them.
@settings(
    max_examples=int(examples),
    database=None,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
@given(schedules(only=("cut", "duplicate", "heartbeat", "empty-id", "fragment", "line-ends")))
def example(faults):
    times.append(time.monotonic())
    faults = [fault | {"pause": 0} if fault["fault"] == "cut" else fault for fault in faults]
    client.delete(f"{control}/faults").raise_for_status()
    client.post(f"{control}/faults", json={"faults": faults}).raise_for_status()
    for _ in faults:
        with suppress(httpx.TransportError):
            client.get(f"{proxy}/sse/agent?pace=0", headers={"accept": "text/event-stream"})


example()
print(len(times) / (time.monotonic() - times[0]))
