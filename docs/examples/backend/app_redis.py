"""The chat backend of app.py, made safe for deploys. Run: uvicorn app_redis:app

Each chat's events are in a Redis stream, so any replica can serve any chat. Its producer holds
a lease. When that runs out, the producer is dead, and the next reader ends the chat with an error.
"""

import asyncio
import json
import os
from contextlib import asynccontextmanager, suppress
from typing import Annotated
from uuid import uuid4

from app import model, user
from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import ConstantBackoff
from redis.exceptions import RedisError, ResponseError

LEASE_SECONDS = 5
KEPT_SECONDS = 3600
LAST_KINDS = ("done", "error")

store = Redis.from_url(
    f"redis://{os.environ.get('REDIS_ADDRESS', '127.0.0.1:6379')}",
    decode_responses=True,
    retry=Retry(ConstantBackoff(0.2), retries=50),
)
producers: set[asyncio.Task] = set()


@asynccontextmanager
async def lifespan(app: FastAPI):
    yield
    # On SIGTERM, the answers under way are finished first.
    await asyncio.gather(*producers, return_exceptions=True)


app = FastAPI(lifespan=lifespan)


async def append(chat_id: str, number: int, kind: str, **data) -> bool:
    """Redis takes each number once, so a retry is harmless. False if another writer got it."""
    log, event = f"log:{chat_id}", {"kind": kind, "data": json.dumps(data)}
    try:
        await store.xadd(log, event, id=f"{number}-0")
    except ResponseError:
        return await store.xrange(log, f"{number}-0", f"{number}-0") == [(f"{number}-0", event)]
    await store.expire(log, KEPT_SECONDS)
    return True


async def renew_lease(chat_id: str) -> None:
    while True:
        with suppress(RedisError):
            await store.set(f"lease:{chat_id}", "held", ex=LEASE_SECONDS)
        await asyncio.sleep(1)


async def produce(chat_id: str, prompt: str, number: int) -> None:
    """`number` is that of the next event."""
    lease = asyncio.create_task(renew_lease(chat_id))
    try:
        async for text in model(prompt):
            if not await append(chat_id, number, "token", text=text):
                return
            number += 1
    except Exception:
        await append(chat_id, number, "error", message="The answer failed.")
    else:
        await append(chat_id, number, "done")
    finally:
        lease.cancel()


def start_producer(chat_id: str, prompt: str, number: int) -> None:
    producer = asyncio.create_task(produce(chat_id, prompt, number))
    producers.add(producer)
    producer.add_done_callback(producers.discard)


async def last_event(chat_id: str) -> tuple[int, str]:
    [(entry, event)] = await store.xrevrange(f"log:{chat_id}", count=1)
    return int(entry.partition("-")[0]), event["kind"]


async def follow(chat_id: str, position: int):
    while True:
        number, kind = await last_event(chat_id)
        if position >= number and kind in LAST_KINDS:
            return
        if kind not in LAST_KINDS and not await store.exists(f"lease:{chat_id}"):
            await append(chat_id, number + 1, "error", message="The answer was interrupted.")
        for _, entries in await store.xread({f"log:{chat_id}": f"{position}-0"}, block=1000):
            for entry, event in entries:
                position = int(entry.partition("-")[0])
                yield f"id: {position}\nevent: {event['kind']}\ndata: {event['data']}\n\n"


@app.post("/chats")
async def start(body: dict, who: Annotated[str, Depends(user)]):
    chat_id = str(uuid4())
    await store.set(f"lease:{chat_id}", "held", ex=LEASE_SECONDS)
    await store.set(f"owner:{chat_id}", who, ex=KEPT_SECONDS)
    await append(chat_id, 1, "start", chat=chat_id)
    start_producer(chat_id, body["prompt"], 2)
    return StreamingResponse(follow(chat_id, 0), media_type="text/event-stream")


@app.get("/chats/{chat_id}/events")
async def resume(
    chat_id: str, who: Annotated[str, Depends(user)], last_event_id: Annotated[int, Header()] = 0
):
    if await store.get(f"owner:{chat_id}") != who:
        raise HTTPException(404)
    newest, _ = await last_event(chat_id)
    if not 0 <= last_event_id <= newest:
        raise HTTPException(400, "This chat has no such event.")
    return StreamingResponse(follow(chat_id, last_event_id), media_type="text/event-stream")
