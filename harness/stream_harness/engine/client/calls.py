"""The calls of a client that can be tested: those that it offers and its protocol knows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from stream_harness.peers.drivers.protocol import CallOffer, Hello
from stream_harness.protocols.base import Surface
from stream_harness.protocols.calls import ClientCall
from stream_harness.protocols.clients import ClientSide, client_side
from stream_harness.protocols.registry import Profiles

GROUPS = ("streams", "projections", "results")


@dataclass(frozen=True)
class ApiCall:
    """One call of a protocol, in one variant of a client."""

    offer: CallOffer
    profile: str
    call: ClientCall
    side: ClientSide = field(compare=False)

    @property
    def surface(self) -> Surface:
        return self.call.surface

    @property
    def api(self) -> str:
        return self.call.api

    @property
    def group(self) -> str:
        return self.call.group

    @property
    def default_stream(self) -> str:
        return self.call.default_stream

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.profile, self.api, self.offer.variant)))

    @property
    def arguments(self) -> dict[str, Any]:
        return {"views": list(self.call.views)} if self.call.views else {"view": self.call.view}


def api_calls_of(hello: Hello, profiles: Profiles, patterns: Sequence[str]) -> Iterator[ApiCall]:
    """A pattern is a group, the name of a call, or a glob on such names."""
    for offer in hello.calls:
        for profile in filter(None, map(profiles.get, offer.profiles)):
            if side := client_side(profile):
                for call in calls_matching(side, patterns):
                    if _is_offered(call, offer):
                        yield ApiCall(offer, profile.name, call, side)


def calls_matching(side: ClientSide, patterns: Sequence[str]) -> list[ClientCall]:
    listed = [
        call
        for call in side.calls()
        if any(pattern == call.group or fnmatchcase(call.api, pattern) for pattern in patterns)
    ]
    spelled_out = filter(None, map(side.call_named, patterns))
    return list(dict.fromkeys([*listed, *spelled_out]))


def _is_offered(call: ClientCall, offer: CallOffer) -> bool:
    has_views = all(view.partition(":")[0] in offer.views for view in call.views)
    return call.name == offer.call and has_views
