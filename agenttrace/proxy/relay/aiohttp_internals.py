"""Every use of aiohttp's private or undocumented API.

This module is why aiohttp's version is bounded. Run tests/proxy/relay/test_aiohttp_internals.py before raising it.
"""

from aiohttp import StreamReader, web

from agenttrace.domain.exchange import Headers


class RelayResponse(web.StreamResponse):
    """A response without aiohttp's default headers.

    `prepare` buffers the head until the first write, so that a small response takes one system call.
    """

    _send_headers_immediately = False

    def __init__(self, status: int, headers: Headers, reason: str | None = None) -> None:
        super().__init__(status=status, reason=reason, headers=headers)

    async def _prepare_headers(self) -> None:
        absent_names = [name for name in ("Content-Type", "Server", "Date") if name not in self.headers]
        await super()._prepare_headers()
        for name in absent_names:
            self.headers.popall(name, None)

    async def send_head(self, request: web.BaseRequest) -> None:
        """Send the status line and headers without waiting for the first write."""
        await self.prepare(request)
        request.writer.send_headers()


def has_response_started(request: web.BaseRequest) -> bool:
    """Return whether any bytes of a response to `request` have been written."""
    return request.writer.output_size > 0


def get_buffered_bytes(reader: StreamReader) -> bytes:
    """Return the unread bytes of `reader`. After a connection error, its public methods raise instead."""
    return b"".join(reader._buffer)


def stop_accepting_requests(server: web.Server) -> None:
    """Stop handling further requests on the open connections of `server`. Requests in progress continue."""
    server.pre_shutdown()
