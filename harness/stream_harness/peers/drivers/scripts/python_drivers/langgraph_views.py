"""An application of `threads.stream`, which reads any of its views side by side."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from stream_harness_driver import Case, Json, each, settled

VIEW_ATTRIBUTES = {
    "events": "events",
    "subscribe": "subscribe",
    "messages": "messages",
    "messages-drained": "messages",
    "values": "values",
    "output": "output",
    "tool_calls": "tool_calls",
    "subgraphs": "subgraphs",
    "subagents": "subagents",
    "interrupts": "interrupts",
    "extensions": "extensions",
}
ENDINGS = ("completed", "failed", "interrupted")
CHANNELS = [
    *("values", "updates", "messages", "tools", "lifecycle"),
    *("input", "checkpoints", "tasks", "custom"),
]


class ThreadApplication:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.thread: Any = None
        self.sources: dict[str, AsyncIterator[Json]] = {}

    async def run(self, client: Any) -> None:
        case, arguments = self.case, self.case.arguments
        options = case.given(thread_id="thread", assistant_id="assistant")
        if arguments["profile"] == "langgraph-ws":
            options["transport"] = "websocket"
        self.thread = await case.enter(client.threads.stream(**options))
        if "input" in arguments:
            await settled(self.thread.run.start(input=arguments["input"]))
        await case.sleep_fairly(arguments.get("delay", 0))
        views = arguments["views"]
        if "respond" not in arguments:
            await case.together(*map(self.read, views))
            return
        # The output comes only once the interrupt is answered.
        before = [view for view in views if view != "output"]
        await case.together(*map(self.read, before))
        interrupt, *_ = await self.pending_interrupts()
        # The views go first, so that they miss nothing of the next run.
        after = [view for view in views if view != "interrupts"]
        await case.together(*map(self.read, after), self.respond(interrupt))

    async def respond(self, interrupt: Json) -> None:
        answer = self.case.arguments["respond"]
        await settled(self.thread.run.respond(answer, interrupt_id=interrupt["interrupt_id"]))

    async def read(self, view: str) -> None:
        async for value in self.items(view):
            await self.case.item(view, value)

    def items(self, view: str) -> AsyncIterator[Any]:
        thread = self.thread
        match view.split(":", 1):
            case ["events" | "subscribe"]:
                return self.events(view)
            case ["messages"]:
                return read_each(read_message, each(thread.messages))
            case ["messages-drained"]:
                return read_each(read_message, drained(thread.messages))
            case ["values"]:
                return each(thread.values)
            case ["output"]:
                return self.output()
            case ["tool_calls"]:
                return read_each(read_tool_call, drained(thread.tool_calls))
            case ["subgraphs" | "subagents"]:
                return read_children(thread, view)
            case ["interrupts"]:
                return self.interrupts()
            case ["extensions", name]:
                return each(thread.extensions[name])
        raise ValueError(f"unknown view {view!r}")

    async def events(self, view: str) -> AsyncIterator[Json]:
        """Up to the end of a run."""
        # The SDK can end an iterator just before `interrupted`, and give that to the next one.
        behind = view in self.sources
        async for event in self.resumed(view):
            yield event
            status = root_status(event)
            behind = behind and status != "running"
            if status in ENDINGS and not (behind and status == "interrupted"):
                return

    async def resumed(self, view: str) -> AsyncIterator[Json]:
        """What is left in the view's last iterator, then a new one."""
        if view in self.sources:
            async for event in self.sources[view]:
                yield event
        if view == "events":
            source = self.thread.events
        else:
            channels = self.case.arguments.get("channels", CHANNELS)
            source = self.thread.subscribe(channels, **self.case.given("namespaces", "depth"))
        self.sources[view] = each(source)
        async for event in self.sources[view]:
            yield event

    async def output(self) -> AsyncIterator[Any]:
        yield await settled(self.thread.output)

    async def interrupts(self) -> AsyncIterator[Json]:
        async for event in each(self.thread.subscribe(["lifecycle"])):
            if (status := root_status(event)) in ENDINGS:
                if status == "interrupted":
                    await self.pending_interrupts()
                break
        for interrupt in list(self.thread.interrupts):
            yield {"id": interrupt["interrupt_id"], "value": interrupt["value"]}

    async def pending_interrupts(self) -> list[Json]:
        """The SDK fills this list from a connection of its own, and has no way to wait for it."""
        while not (pending := list(self.thread.interrupts)):
            await self.case.sleep(0.05)
        return pending


def root_status(event: Json) -> str | None:
    match event:
        case {"method": "lifecycle", "params": {"namespace": [], "data": {"event": str(status)}}}:
            return status
    return None


async def drained(projection: Any) -> AsyncIterator[Any]:
    """The SDK feeds a handle only while the loop that gave it is running."""
    for handle in [handle async for handle in each(projection)]:
        yield handle


async def read_each(
    read: Callable[[Any], Awaitable[Json]], handles: AsyncIterator[Any]
) -> AsyncIterator[Json]:
    async for handle in handles:
        yield await read(handle)


async def joined(deltas: Any) -> str:
    return "".join([delta async for delta in each(deltas)])


async def read_message(message: Any) -> Json:
    text, reasoning = await joined(message.text), await joined(message.reasoning)
    calls = message.tool_calls
    calls = await settled(calls.get() if hasattr(calls, "get") else calls)
    whole = message.output_message
    return {
        "id": message.message_id,
        "text": text,
        "reasoning": reasoning,
        "tool_calls": [{key: call[key] for key in ("id", "name", "args")} for call in calls or []],
        "usage": whole and whole.usage_metadata,
    }


async def read_tool_call(call: Any) -> Json:
    deltas = [delta async for delta in each(call.deltas)]
    seen = {"id": call.tool_call_id, "name": call.name, "input": call.input, "deltas": deltas}
    try:
        return {**seen, "output": await settled(call.output)}
    except Exception as error:
        return {**seen, "error": str(error)}


async def read_children(parent: Any, view: str) -> AsyncIterator[Json]:
    async for child in drained(getattr(parent, view)):
        # Reading a child's messages discards those of its own children, so they go first.
        nested = [item async for item in read_children(child, view)]
        texts = [await joined(message.text) async for message in drained(child.messages)]
        yield {"path": child.path, "name": child.graph_name, "status": child.status, "texts": texts}
        for item in nested:
            yield item
