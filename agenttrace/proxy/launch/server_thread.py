"""Runs the transports on a background thread."""

import asyncio
import contextlib
import importlib.util
import socket
import threading
from concurrent.futures import Future
from typing import Self

from agenttrace.errors import AgentTraceError
from agenttrace.proxy.handler import RequestHandler
from agenttrace.proxy.sockets import create_event_loop
lazy from agenttrace.proxy.mitm.embedded import serve_intercepting_proxy
lazy from agenttrace.proxy.relay.transport import serve_relay


class ServerThread:
    """Serves the relay transport and, if `intercept` is true, the mitm transport.

    `__enter__` does not wait for the thread to start serving. Connections queue in the backlog of `listening_socket`
    while the thread imports aiohttp.
    """

    def __init__(self, handler: RequestHandler, listening_socket: socket.socket, intercept: bool) -> None:
        if intercept and importlib.util.find_spec("mitmproxy") is None:
            raise AgentTraceError("Interception requires mitmproxy. Install AgentTrace with its `mitm` extra.")
        self._handler = handler
        self._listening_socket = listening_socket
        self._intercept = intercept
        self._started: Future[int] = Future()
        """Resolves to the port of the intercepting proxy, or to 0 if there is none."""
        self._stop_requested: Future[None] = Future()
        self._thread = threading.Thread(target=self._run_event_loop, name="agenttrace-transports", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_requested.set_result(None)
        self._thread.join()
        self._started.result()  # Raises the error, if start-up failed.

    def wait_for_intercept_port(self) -> int:
        return self._started.result()

    def _run_event_loop(self) -> None:
        # mitmproxy's eager task factory does not work on uvloop.
        loop_factory = asyncio.new_event_loop if self._intercept else create_event_loop
        try:
            with asyncio.Runner(loop_factory=loop_factory) as runner:
                runner.run(self._serve_until_stopped())
        except BaseException as error:
            if self._started.done():
                raise
            self._listening_socket.close()  # Otherwise queued clients would wait indefinitely.
            self._started.set_exception(error)

    async def _serve_until_stopped(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(serve_relay(self._handler, self._listening_socket))
            intercept_port = 0
            if self._intercept:
                intercept_port = await stack.enter_async_context(serve_intercepting_proxy(self._handler))
            self._started.set_result(intercept_port)
            await asyncio.wrap_future(self._stop_requested)
