"""The example backend, with a model that streams `prompt` tokens in about a second.

long_answers.py PORT
"""

import asyncio
import sys
from pathlib import Path

import uvicorn

sys.path.append(str(Path(__file__).parents[2] / "docs/examples/backend"))
import app as backend

_BURSTS = 40


async def model(prompt: str):
    for burst in range(_BURSTS):
        await asyncio.sleep(1 / _BURSTS)
        for number in range(int(prompt) // _BURSTS):
            yield f"Token {burst}.{number}. "


backend.model = model
uvicorn.run(backend.app, port=int(sys.argv[1]), log_level="error")
