"""The one call of a plain SSE client: it follows a URL, as EventSource does."""

from collections.abc import Mapping
from typing import Any

from stream_harness.model.trace import Request
from stream_harness.peers.embedded.service import Service, encoded
from stream_harness.peers.embedded.styles import LF
from stream_harness.peers.reference.follower import Endpoint
from stream_harness.protocols.base import Event, Subscription
from stream_harness.protocols.calls import Arguments, ClientCall, ClientCase
from stream_harness.protocols.clients import ClientSide, Opening
from stream_harness.protocols.langgraph.embedded.scripts import DEFAULT_ASSISTANT, golden_names
from stream_harness.protocols.langgraph.embedded.threads import EmbeddedThreads
from stream_harness.protocols.langgraph.replay import LangGraphReplay
from stream_harness.protocols.langgraph.writer import WRITER
from stream_harness.protocols.replays import Replay
from stream_harness.protocols.sse.routes import LAST_EVENT, feed_path
from stream_harness.protocols.staging import Staging
from stream_harness.rules.client.chains import Chain
from stream_harness.wire.formats import SSE_FORMAT


class PlainReplay(Replay):
    def arguments(self, call: ClientCall, chain: Chain) -> dict[str, Any]:
        names = {event.kind for stream in chain.streams for event in stream.delivered.events}
        cursor = chain.streams[0].subscription.cursor
        return {"last_event_id": cursor, "path": "/recorded", "events": sorted(names)}

    def is_content(self, event: Event) -> bool:
        # The embedded server puts LangGraph's opening and closing events around a plain stream too.
        return LangGraphReplay().is_content(event)


class PlainClient(ClientSide):
    writer = WRITER
    replay = PlainReplay()

    def calls(self) -> list[ClientCall]:
        call = ClientCall(
            "sse",
            self.profile.surfaces[0],
            default_stream=DEFAULT_ASSISTANT,
            # Nothing says when someone else's plain stream is over.
            suits_any_job=False,
            takes_generated_streams=True,
        )
        return [call]

    def samples(self) -> list[str]:
        return golden_names()

    async def prepare(self, case: ClientCase, arguments: Arguments, staging: Staging) -> Arguments:
        assert staging.target.embedded
        playback = staging.new_playback()
        if isinstance(case.stream, str):
            sample = case.stream
        else:
            sample = playback
            staging.write(playback, case.stream)
        script = staging.target.embedded.shared(EmbeddedThreads).script(sample)
        names = sorted({step.kind for step in script.events[0].steps})
        return {
            "thread": playback,
            "path": f"{feed_path(sample, playback)}&pace={arguments.get('pace', 0)}",
            "events": [*names, LAST_EVENT],
            "stop_at": LAST_EVENT,
            "last_event_id": str(arguments["after"]) if arguments.get("after") else None,
        } | staging.keep_plain(playback, case, LF)

    def gateway_request(self, input: Any) -> Request:
        return Request(0, 0, "GET", "/", {"accept": SSE_FORMAT.media_type})

    def needs_a_run(self, case: ClientCase) -> bool:
        return False

    def reference_abilities(self, call: ClientCall) -> tuple[str, ...]:
        return ("reconnect", "timeout", "last-event-id", "speed")

    async def open(self, call: ClientCall, arguments: Arguments, endpoint: Endpoint) -> Opening:
        return Opening(Subscription("", cursor=arguments.get("last_event_id")))

    async def played(
        self, call: ClientCall, arguments: Mapping[str, Any], service: Service
    ) -> list[bytes]:
        return [encoded(call.surface, await service.playback(arguments["thread"]).whole())]
