"""An asyncio mock provider for high loads, with handlers that stream, stall or reset the connection."""

import asyncio
import socket
import struct
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self

from aiohttp import web

from tests.support.harness import build_completion, build_tool_call
from tests.support.provider_payloads import build_chat_chunk, encode_compact_json, encode_sse

HANDLER_HEADER = "x-mock-handler"

_LISTEN_BACKLOG = 4096
_FINAL_EVENTS = encode_sse(build_chat_chunk({}, "stop"), b"[DONE]")

type Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class StreamHandler:
    """Sends a streamed reply."""

    event_count: int
    interval_seconds: float = 0
    padding_bytes: int = 0
    failure: Handler | None = None
    """Called instead of sending the final events."""

    def encode_event(self, index: int) -> bytes:
        return encode_sse(build_chat_chunk({"content": f" word{index}" + " and so on" * (self.padding_bytes // 10)}))

    def build_body(self) -> bytes:
        """Return the body that a client receives if the stream completes."""
        return b"".join(map(self.encode_event, range(self.event_count))) + _FINAL_EVENTS

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for index in range(self.event_count):
            await response.write(self.encode_event(index))
            await asyncio.sleep(self.interval_seconds)
        if self.failure:
            await self.failure(request)
        else:
            await response.write_eof(_FINAL_EVENTS)
        return response


async def stall_forever(request: web.BaseRequest) -> web.StreamResponse:
    never_resolved: asyncio.Future[web.StreamResponse] = asyncio.Future()
    return await never_resolved


async def reset_connection(request: web.BaseRequest) -> web.StreamResponse:
    assert request.transport
    request.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    request.transport.abort()
    return web.Response()


def build_json_response(body: bytes, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=body, content_type="application/json", headers=headers)


def build_json_handler(body: bytes, headers: dict[str, str] | None = None) -> Handler:
    async def send_body(request: web.BaseRequest) -> web.StreamResponse:
        return build_json_response(body, headers)

    return send_body


class AsyncMockProvider:
    """Dispatches a request to the entry of `handlers` that its `HANDLER_HEADER` names. The default is a tool call.

    It accepts connections while it is used as an async context manager.
    """

    def __init__(self) -> None:
        self.handlers: dict[str, Handler] = {}
        self.request_count = 0
        self.active_request_count = 0
        self.peak_request_count = 0
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=_LISTEN_BACKLOG)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._web_server = web.Server(
            self._handle_request, handler_cancellation=True, access_log=None, auto_decompress=False
        )

    async def __aenter__(self) -> Self:
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(self._web_server, sock=self._socket, backlog=_LISTEN_BACKLOG)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await self._web_server.shutdown(0.1)

    async def _handle_request(self, request: web.BaseRequest) -> web.StreamResponse:
        await request.release()
        self.request_count += 1
        self.active_request_count += 1
        self.peak_request_count = max(self.active_request_count, self.peak_request_count)
        try:
            if handler := self.handlers.get(request.headers.get(HANDLER_HEADER, "")):
                return await handler(request)
            tool_call = build_tool_call("read_file", path=f"src/{self.request_count}.py")
            return build_json_response(encode_compact_json(build_completion(tool_call)))
        finally:
            self.active_request_count -= 1
