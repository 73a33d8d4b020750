"""Converts headers, responses and errors between mitmproxy's types and AgentTrace's."""

import re

from mitmproxy import http

from agenttrace.domain.exchange import Headers, SyntheticResponse
from agenttrace.proxy.headers import CALL_ID_HEADER
from agenttrace.proxy.interruptions import CONNECTION_CLOSED_MESSAGE
from agenttrace.proxy.mitm.internals import CONNECTION_CLOSED_ERRORS
from agenttrace.utils.ids import generate_id


def decode_headers(headers: http.Headers) -> Headers:
    return [(name.decode("latin-1"), value.decode(errors="surrogateescape")) for name, value in headers.fields]


def encode_headers(headers: Headers) -> tuple[tuple[bytes, bytes], ...]:
    """Return `headers` as a value for `http.Headers.fields`."""
    return tuple([(name.encode("latin-1"), value.encode(errors="surrogateescape")) for name, value in headers])


def convert_response(response: SyntheticResponse, call_id: str | None = None, method: str = "") -> http.Response:
    """Return `response` as a mitmproxy response. `call_id` is None for a request that is not recorded."""
    body = b"" if method == "HEAD" else b"".join(response.chunks)
    headers = [*response.headers, (CALL_ID_HEADER, call_id or generate_id()), ("content-length", str(len(body)))]
    converted = http.Response.make(response.status)
    converted.headers.fields = encode_headers(headers)
    converted.raw_content = body
    return converted


def describe_flow_error(message: str) -> str:
    """Return the reason to store for a flow that failed with mitmproxy's error `message`."""
    if any(substring in message for substring in CONNECTION_CLOSED_ERRORS):
        return CONNECTION_CLOSED_MESSAGE
    # Truncate at a bytes literal, which may contain unmasked data from the provider.
    return re.split(r"""[: ]+(?:bytearray\()?b['"]""", message)[0]
