"""A conformance and chaos harness for event streams.

Names are imported when they are first used, because pytest loads this package at every start.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_EXPORTS = {
    "ChaosProxy": "api.chaos",
    "ClientCall": "protocols.calls",
    "ClientCase": "protocols.calls",
    "ClientSide": "protocols.clients",
    "Conversation": "engine.server.protocol",
    "Event": "protocols.base",
    "Evidence": "rules.evidence",
    "Fault": "faults.base",
    "HarnessError": "model.errors",
    "Held": "model.verdict",
    "IdSurface": "protocols.sse.surface",
    "Needs": "model.needs",
    "Opening": "protocols.clients",
    "Outcome": "api.outcome",
    "Profile": "protocols.base",
    "Replay": "protocols.replays",
    "Request": "model.trace",
    "Rig": "api.rig",
    "Routes": "peers.embedded.routes",
    "Rule": "rules.catalogue",
    "RunPlan": "engine.server.protocol",
    "ServerSupport": "engine.server.protocol",
    "Staging": "protocols.staging",
    "StreamAddress": "engine.server.protocol",
    "StreamEvent": "model.scenario",
    "StreamWarning": "api.chaos",
    "StreamWriter": "protocols.clients",
    "Subscription": "protocols.base",
    "Surface": "protocols.base",
    "accuse": "rules.wording",
    "check": "api.commands",
    "explore": "api.commands",
    "register_fault": "faults.registry",
    "register_profile": "protocols.registry",
    "register_rule": "rules.judge",
    "run": "api.commands",
}

if TYPE_CHECKING:
    from stream_harness.api.chaos import ChaosProxy as ChaosProxy
    from stream_harness.api.chaos import StreamWarning as StreamWarning
    from stream_harness.api.commands import check as check
    from stream_harness.api.commands import explore as explore
    from stream_harness.api.commands import run as run
    from stream_harness.api.outcome import Outcome as Outcome
    from stream_harness.api.rig import Rig as Rig
    from stream_harness.engine.server.protocol import Conversation as Conversation
    from stream_harness.engine.server.protocol import RunPlan as RunPlan
    from stream_harness.engine.server.protocol import ServerSupport as ServerSupport
    from stream_harness.engine.server.protocol import StreamAddress as StreamAddress
    from stream_harness.faults.base import Fault as Fault
    from stream_harness.faults.registry import register_fault as register_fault
    from stream_harness.model.errors import HarnessError as HarnessError
    from stream_harness.model.needs import Needs as Needs
    from stream_harness.model.scenario import StreamEvent as StreamEvent
    from stream_harness.model.trace import Request as Request
    from stream_harness.model.verdict import Held as Held
    from stream_harness.peers.embedded.routes import Routes as Routes
    from stream_harness.protocols.base import Event as Event
    from stream_harness.protocols.base import Profile as Profile
    from stream_harness.protocols.base import Subscription as Subscription
    from stream_harness.protocols.base import Surface as Surface
    from stream_harness.protocols.calls import ClientCall as ClientCall
    from stream_harness.protocols.calls import ClientCase as ClientCase
    from stream_harness.protocols.clients import ClientSide as ClientSide
    from stream_harness.protocols.clients import Opening as Opening
    from stream_harness.protocols.clients import StreamWriter as StreamWriter
    from stream_harness.protocols.registry import register_profile as register_profile
    from stream_harness.protocols.replays import Replay as Replay
    from stream_harness.protocols.sse.surface import IdSurface as IdSurface
    from stream_harness.protocols.staging import Staging as Staging
    from stream_harness.rules.catalogue import Rule as Rule
    from stream_harness.rules.evidence import Evidence as Evidence
    from stream_harness.rules.judge import register_rule as register_rule
    from stream_harness.rules.wording import accuse as accuse


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
