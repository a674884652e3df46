"""The parts of a client's API that can be tested, and what each needs in order to be called."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from stream_harness.peers.drivers.protocol import CallOffer, Hello
from stream_harness.peers.embedded.samples import DEFAULT_SAMPLE
from stream_harness.protocols.base import Surface
from stream_harness.protocols.registry import Profiles
from stream_harness.protocols.yaml.surface import YamlSurface, declared_calls

THREAD_STREAM = "threads.stream"
# Each call's surface within its profile, and the name of the view that it reports.
_CALLS = {
    "runs.stream": ("run-stream", "parts"),
    "runs.join_stream": ("run-stream", "parts"),
    "threads.join_stream": ("thread-stream", "parts"),
    "runs.wait": ("wait", "result"),
    "runs.join": ("wait", "result"),
    "runs.cancel": ("wait", "result"),
    "stream": ("stream", "events"),
    "stream.text": ("stream", "text"),
    "stream.resumable": ("resumable", "events"),
}
# Each view's golden trace, and the channel whose connection its faults are aimed at.
_VIEWS = {
    "events": ("agent", "messages"),
    "subscribe": ("agent", "messages"),
    "messages": ("agent", "messages"),
    "messages-drained": ("agent", "messages"),
    "values": ("tools", "values"),
    "output": ("agent", "lifecycle"),
    "tool_calls": ("tools", "tools"),
    "subgraphs": ("nested", "messages"),
    "subagents": ("subagents", "messages"),
    "interrupts": ("approval", "input"),
    "extensions:progress": ("custom", "custom:progress"),
}
GROUPS = ("streams", "projections", "results")


@dataclass(frozen=True)
class ApiCall:
    """One call, in one variant and profile, reading some views."""

    offer: CallOffer
    profile: str
    surface: Surface = field(compare=False)
    views: tuple[str, ...] = ()

    @property
    def api(self) -> str:
        return f"{self.offer.call}.{'+'.join(self.views)}" if self.views else self.offer.call

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.profile, self.api, self.offer.variant)))

    @property
    def group(self) -> str:
        if self.surface.transport == "json":
            return "results"
        return "streams" if self.views in ((), ("events",), ("subscribe",)) else "projections"

    @property
    def default_stream(self) -> str:
        if isinstance(self.surface, YamlSurface):
            return DEFAULT_SAMPLE
        return _VIEWS.get(self.views[0], ("custom",))[0] if self.views else "agent"

    @property
    def channel(self) -> str | None:
        if not self.views:
            return None
        view = self.views[0]
        return _VIEWS[view][1] if view in _VIEWS else view.replace("extensions", "custom")

    @property
    def arguments(self) -> dict[str, Any]:
        if self.views:
            return {"views": list(self.views)}
        return {"view": _CALLS.get(self.offer.call, ("", "events"))[1]}


def _offered(offer: CallOffer, views: list[str]) -> bool:
    return all(view.partition(":")[0] in offer.views for view in views)


def api_calls_of(hello: Hello, profiles: Profiles, patterns: list[str]) -> Iterator[ApiCall]:
    """A pattern is a group, or a glob on names such as `threads.stream.messages+values`."""
    prefix = THREAD_STREAM + "."
    spelled = [p.removeprefix(prefix) for p in patterns if p.startswith(prefix) and "*" not in p]
    for offer in hello.calls:
        for profile in filter(None, map(profiles.get, offer.profiles)):
            declared = declared_calls(profile)
            if (declared or offer.call.startswith("stream")) and offer.call not in declared:
                continue
            wanted = _CALLS.get(offer.call, ("",))[0]
            surface = next((s for s in profile.surfaces if s.name == wanted), profile.surfaces[0])
            choices: list[list[str]] = [[]]
            if offer.call == THREAD_STREAM:
                choices = [name.split("+") for name in dict.fromkeys([*_VIEWS, *spelled])]
            for views in choices:
                api_call = ApiCall(offer, profile.name, surface, tuple(views))
                single = len(views) < 2 and (not views or views[0] in _VIEWS)
                named = api_call.api in patterns or (
                    single
                    and any(p == api_call.group or fnmatchcase(api_call.api, p) for p in patterns)
                )
                if named and _offered(offer, views):
                    yield api_call


def known_apis() -> list[str]:
    return ["sse", *_CALLS, *(f"{THREAD_STREAM}.{view}" for view in _VIEWS), *GROUPS]
