"""The chat backend of docs/tutorial.md. It has one bug, on purpose."""

import asyncio
import json
from typing import Annotated
from uuid import uuid4

from fastapi import FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse

ANSWER = "A stream may break at any byte, and its reader should never have to notice that."
app = FastAPI()
logs: dict[str, list[str]] = {}
producers: list[asyncio.Task] = []


async def produce(chat_id: str) -> None:
    log = logs[chat_id]

    def add(kind: str, **data) -> None:
        log.append(f"id: {len(log)}\nevent: {kind}\ndata: {json.dumps(data)}\n\n")

    add("start", chat=chat_id)
    for word in ANSWER.split():
        await asyncio.sleep(0.06)
        add("token", text=word + " ")
    add("done")


async def follow(log: list[str], position: int):
    while True:
        for event in log[position:]:
            position += 1
            yield event
        if position >= len(log) > 0 and "\nevent: done\n" in log[-1]:
            return
        await asyncio.sleep(0.01)


@app.post("/chats")
async def start():
    chat_id = str(uuid4())
    logs[chat_id] = []
    producers.append(asyncio.create_task(produce(chat_id)))
    return StreamingResponse(follow(logs[chat_id], 0), media_type="text/event-stream")


@app.get("/chats/{chat_id}/events")
async def resume(chat_id: str, last_event_id: Annotated[int | None, Header()] = None):
    position = 0 if last_event_id is None else last_event_id
    if chat_id not in logs or not 0 <= position <= len(logs[chat_id]):
        raise HTTPException(404)
    return StreamingResponse(follow(logs[chat_id], position), media_type="text/event-stream")
