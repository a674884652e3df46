"""Finds out what a target speaks and what to run on it, before any run starts."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from uuid import uuid4

import aiohttp
from msgspec.structs import replace

from stream_harness.engine.configuration import API_KEY_VARIABLE
from stream_harness.engine.target import Target
from stream_harness.model.documents import read_bytes, read_document
from stream_harness.model.errors import InputError, TargetError, UsageError, unknown
from stream_harness.model.jsonvalue import as_list, as_object, dump
from stream_harness.model.scenario import Job, Workload
from stream_harness.model.settings import Settings
from stream_harness.model.trace import End, Record
from stream_harness.peers.embedded.golden import golden_folder
from stream_harness.peers.json_api import Refused
from stream_harness.protocols.base import Surface
from stream_harness.protocols.langgraph.embedded.scripts import golden_names
from stream_harness.protocols.langgraph.target_threads import DEFAULT_INPUT
from stream_harness.protocols.sse.surface import EVENT_STREAM
from stream_harness.protocols.yaml.surface import YamlSurface

LANGGRAPH = ("langgraph-events", "langgraph-ws", "langgraph-runs")
_PATIENCE = aiohttp.ClientTimeout(total=15)


@dataclass
class Survey:
    profiles: list[str]
    jobs: list[Job]
    version: str = ""


async def survey(target: Target, asked: list[str]) -> Survey:
    settings = target.settings
    jobs = jobs_in(settings)
    if target.embedded:
        names = golden_names()
        shipped = [
            Job(name, DEFAULT_INPUT, True, name, str(golden_folder() / f"{name}.jsonl"))
            for name in golden_names()
        ]
        _check_assistants(jobs, names)
        return Survey(asked or [profile.name for profile in target.profiles], jobs or shipped)
    own = [name for name in asked if name not in LANGGRAPH]
    if await _is_a_stream(target, only_reach=bool(own)) or own:
        if set(asked) & set(LANGGRAPH):
            raise UsageError("a target is either a LangGraph server or one stream's URL, not both")
        input = _json_option("--input", settings.input)
        for name in own:
            _check_request(target, target.profiles[name].surfaces[0], input)
        job = Job("stream", input, name="stream", golden=settings.golden or "")
        return Survey(own or ["sse"], [job])
    assistants = await _assistants(target)
    spoken = await _spoken(target)
    if absent := [name for name in asked if name not in spoken]:
        raise TargetError(f"the target does not speak {absent[0]}; it speaks {', '.join(spoken)}")
    if not target.is_local and (not jobs or any(job.input is None for job in jobs)):
        raise UsageError(
            "a remote assistant is run only when you say which and with what: "
            "give --assistant and --input, or a --workload with an input for each run"
        )
    graphs = sorted({str(one.get("graph_id")) for one in assistants})
    if not jobs:
        if len(graphs) != 1 and "agent" not in graphs:
            raise UsageError(f"choose an --assistant: {', '.join(graphs) or 'the target has none'}")
        jobs = jobs_in(settings, graphs[0] if len(graphs) == 1 else "agent")
    ids = {str(one.get("assistant_id")) for one in assistants}
    for job in jobs:
        if job.assistant not in ids and not await _has_assistant(target, job.assistant, graphs):
            raise UsageError(unknown("assistant", job.assistant, graphs))
    jobs = [replace(job, input=DEFAULT_INPUT) if job.input is None else job for job in jobs]
    return Survey(asked or spoken, jobs, await _version(target))


def _check_request(target: Target, surface: Surface, input: Any) -> None:
    if not isinstance(surface, YamlSurface):
        return
    asked = surface.description.request
    if surface.is_shipped and input is None:
        raise UsageError(
            f"a request in {surface.profile} may cost money, so you say what is sent: give "
            f"--input, such as '{dump(surface.description.serve.input)}'"
        )
    path = asked.path.partition("?")[0].rstrip("/")
    if path and urlsplit(target.settings.target_url or "").path.rstrip("/").endswith(path):
        raise UsageError(f"{surface.profile} adds {path} by itself: leave it out of --target-url")
    if input is not None and (asked.method == "GET" or not isinstance(input, dict)):
        raise UsageError("--input must be a JSON object, for a profile whose request has a body")
    opening = surface.opening("", input)
    if not any(one.claims(opening) for one in target.profiles[surface.profile].surfaces):
        raise UsageError(f"the request does not meet `request.when` in {surface.profile}")


def _check_assistants(jobs: list[Job], names: list[str]) -> None:
    for job in jobs:
        if job.assistant not in names:
            raise UsageError(unknown("assistant", job.assistant, names))


def jobs_in(settings: Settings, assistant: str | None = None) -> list[Job]:
    assistant = assistant or settings.assistant
    respond = _json_option("--respond", settings.respond)
    input = _json_option("--input", settings.input)
    if settings.workload:
        if assistant or settings.input:
            raise UsageError("give --workload, or --assistant and --input, not both")
        path = Path(settings.workload)
        jobs = read_document(path, Workload).runs
        if not jobs:
            raise InputError(path, "it lists no run", "runs")
        jobs = [
            replace(job, golden=str(path.parent / job.golden)) if job.golden else job
            for job in jobs
        ]
    else:
        jobs = [Job(assistant, input)] if assistant else []
    named: dict[str, Job] = {}
    for number, job in enumerate(jobs, 1):
        name = job.name or job.assistant
        name = f"{name}-{number}" if name in named else name
        golden = job.golden or _golden_for(settings.golden, name)
        answer = respond if job.respond is None else job.respond
        named[name] = replace(job, name=name, golden=golden, respond=answer)
    return list(named.values())


def _golden_for(option: str | None, name: str) -> str:
    if option and Path(option).is_dir():
        path = Path(option) / f"{name}.jsonl"
        return str(path) if path.exists() else ""
    return option or ""


def _json_option(flag: str, text: str | None) -> Any:
    if text is None:
        return None
    content = read_bytes(Path(text[1:])) if text.startswith("@") else text
    try:
        value = json.loads(content)
        # Half of a surrogate pair parses, but cannot be sent.
        dump(value)
        return value
    except (ValueError, RecursionError) as error:
        if text.startswith("@"):
            raise InputError(text[1:], f"it is not JSON: {error}") from None
        raise UsageError(f"{flag} is not JSON: {error}") from None


def _denied(status: int) -> TargetError:
    return TargetError(
        f"the target answered HTTP {status}: give credentials with --header or {API_KEY_VARIABLE}"
    )


async def _is_a_stream(target: Target, only_reach: bool) -> bool:
    """Also shows whether the target can be reached at all."""
    records: list[Record] = []
    async with target.endpoint(target.recorder(records.append)) as endpoint:
        try:
            async with target.session.get(
                endpoint.url + "/",
                headers=target.headers | {"accept": EVENT_STREAM},
                allow_redirects=False,
                timeout=_PATIENCE,
            ) as response:
                status, content_type = response.status, response.content_type
        except (aiohttp.ClientError, TimeoutError):
            raise TargetError(f"{target.upstream.name} did not answer within 15 s") from None
    for record in records:
        if isinstance(record, End) and record.how == "error":
            raise TargetError(f"cannot reach {target.upstream.name}: {record.detail}")
    if status == 401 and only_reach:
        raise _denied(status)
    return status == 200 and content_type == EVENT_STREAM


async def _assistants(target: Target) -> list[dict[str, Any]]:
    try:
        found = await target.api.call("POST", "/assistants/search", {"limit": 100})
    except Refused as refusal:
        if refusal.status in (401, 403):
            raise _denied(refusal.status) from None
        if refusal.status >= 500 or refusal.status == 429:
            raise
        found = None
    if not isinstance(found, list):
        raise TargetError(
            "the target is neither an event stream nor the root of a LangGraph server"
        )
    return [as_object(one) for one in found]


async def _has_assistant(target: Target, name: str, graphs: list[str]) -> bool:
    """The list is only the first page."""
    if name in graphs:
        return True
    with suppress(Refused):
        if as_list(await target.api.call("POST", "/assistants/search", {"graph_id": name})):
            return True
    with suppress(Refused):
        return bool(await target.api.call("GET", f"/assistants/{quote(name, safe='')}"))
    return False


async def _spoken(target: Target) -> list[str]:
    """A subscription to no channel is refused by a server that has the route, and makes nothing."""
    path = f"/threads/{uuid4()}/stream/events"
    spoken = []
    try:
        await target.api.call("POST", path, {"channels": []})
    except Refused as refusal:
        spoken += ["langgraph-events"] * (refusal.status in (400, 422))
    if spoken:
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(_PATIENCE.total):
                url = target.api.endpoint.url + path
                async with target.session.ws_connect(url, headers=target.headers):
                    spoken.append("langgraph-ws")
    return [*spoken, "langgraph-runs"]


async def _version(target: Target) -> str:
    with suppress(TargetError):
        return str(as_object(await target.api.call("GET", "/info")).get("version", ""))
    return ""
