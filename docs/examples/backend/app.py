"""A chat backend whose answers survive a dropped connection. Run: uvicorn app:app"""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Annotated
from uuid import uuid4

from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse

USERS = {"Bearer alices-token": "alice", "Bearer bobs-token": "bob"}
app = FastAPI()


@dataclass
class Chat:
    owner: str
    log: list[str] = field(default_factory=list)
    changed: asyncio.Condition = field(default_factory=asyncio.Condition)
    is_over: bool = False
    producer: asyncio.Task | None = None

    async def add(self, kind: str, **data) -> None:
        async with self.changed:
            number = len(self.log) + 1
            self.log.append(f"id: {number}\nevent: {kind}\ndata: {json.dumps(data)}\n\n")
            self.is_over = kind in ("done", "error")
            self.changed.notify_all()

    async def follow(self, position: int):
        """History and live events come from one log, so nothing falls between them."""
        while position < len(self.log) or not self.is_over:
            async with self.changed:
                if position >= len(self.log) and not self.is_over:
                    await self.changed.wait()
            for event in self.log[position:]:
                position += 1
                yield event


chats: dict[str, Chat] = {}


async def model(prompt: str):
    """Stands for your model."""
    for number in range(1, 41):
        await asyncio.sleep(0.025)
        yield f"{prompt} {number}. "


async def produce(chat: Chat, chat_id: str, prompt: str) -> None:
    await chat.add("start", chat=chat_id)
    try:
        async for text in model(prompt):
            await chat.add("token", text=text)
    except Exception:
        await chat.add("error", message="The model failed.")
    else:
        await chat.add("done")


def user(authorization: Annotated[str, Header()] = "") -> str:
    if authorization not in USERS:
        raise HTTPException(401)
    return USERS[authorization]


@app.post("/chats")
async def start(body: dict, who: Annotated[str, Depends(user)]):
    chat_id, chat = str(uuid4()), Chat(who)
    chats[chat_id] = chat
    # A task of its own, so that the answer goes on when this request is cut.
    chat.producer = asyncio.create_task(produce(chat, chat_id, body["prompt"]))
    return StreamingResponse(chat.follow(0), media_type="text/event-stream")


@app.get("/chats/{chat_id}/events")
async def resume(
    chat_id: str, who: Annotated[str, Depends(user)], last_event_id: Annotated[int, Header()] = 0
):
    chat = chats.get(chat_id)
    if chat is None or chat.owner != who:
        raise HTTPException(404)
    if not 0 <= last_event_id <= len(chat.log):
        raise HTTPException(400, "This chat has no such event.")
    return StreamingResponse(chat.follow(last_event_id), media_type="text/event-stream")
