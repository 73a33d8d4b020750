"""Reads request bodies from clients, and writes synthetic responses to them."""

import asyncio

from aiohttp import http, web

from agenttrace.domain.exchange import MAX_BODY_BYTES, SyntheticResponse
from agenttrace.proxy.access import RequestRejectedError
from agenttrace.proxy.handler import build_body_too_large_error
from agenttrace.proxy.headers import CALL_ID_HEADER
from agenttrace.proxy.relay.aiohttp_internals import RelayResponse
from agenttrace.utils.clock import get_timestamp


def has_backpressure(request: web.BaseRequest) -> bool:
    """Return whether written data is still waiting for the client to read it."""
    return request.transport is not None and request.transport.get_write_buffer_size() > 0


def close_client_connection(request: web.BaseRequest) -> None:
    """Flush and close the connection without terminating the body, so that the client detects the truncation."""
    if request.transport is not None:
        request.transport.close()


async def send_synthetic_response(
    request: web.BaseRequest, response: SyntheticResponse, call_id: str, received_at: float = 0
) -> RelayResponse:
    """Send `response`. Its `delays`, if any, are relative to the Unix time `received_at`."""
    headers = [*response.headers, (CALL_ID_HEADER, call_id)]
    chunks = [] if request.method == "HEAD" else response.chunks
    if response.delays is None and not response.is_truncated:
        body = b"".join(chunks)
        relay_response = RelayResponse(response.status, [*headers, ("content-length", str(len(body)))])
        await relay_response.prepare(request)
        await relay_response.write_eof(body)
        return relay_response
    relay_response = RelayResponse(response.status, headers)
    await relay_response.send_head(request)
    for chunk, delay in zip(chunks, response.delays or [0.0] * len(chunks), strict=False):
        if (remaining_seconds := received_at + delay - get_timestamp()) > 0:
            await asyncio.sleep(remaining_seconds)
        await relay_response.write(chunk)
    if response.is_truncated:
        close_client_connection(request)
    return relay_response


async def read_request_body(request: web.BaseRequest, headers_by_name: dict[str, str]) -> bytes:
    """Return the body as it was sent. Raise `RequestRejectedError` if it is too large or its framing is invalid."""
    if headers_by_name.get("expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    chunks = []
    byte_count = 0
    try:
        while not request.content.at_eof():
            chunks.append(await request.content.readany())
            byte_count += len(chunks[-1])
            if byte_count > MAX_BODY_BYTES:
                raise build_body_too_large_error()
    except web.RequestPayloadError, http.HttpProcessingError:
        message = "The request body does not match its Content-Length or Transfer-Encoding header."
        raise RequestRejectedError(400, "bad_framing", message) from None
    return b"".join(chunks)
