"""Hires the agent at URL with the official Python SDK, with and without streaming, and prints each finished task."""

import asyncio
import sys
import uuid

import httpx
from a2a.client import ClientConfig, create_client
from a2a.types import GetTaskRequest, Message, Part, Role, SendMessageRequest
from google.protobuf.json_format import MessageToJson


async def hire(url: str, token: str, streaming: bool) -> None:
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=30, trust_env=False) as http:
        client = await create_client(url, ClientConfig(httpx_client=http, streaming=streaming))
        message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=[Part(text="from Python")])
        events = [event async for event in client.send_message(SendMessageRequest(message=message))]
        print(MessageToJson(await client.get_task(GetTaskRequest(id=events[0].task.id)), indent=None))


for streams in (False, True):
    asyncio.run(hire(sys.argv[1], sys.argv[2], streams))
