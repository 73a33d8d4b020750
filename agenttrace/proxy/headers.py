"""Filters the headers that cross the proxy. Headers not handled here are forwarded unchanged and in order."""

from collections.abc import Iterable

from agenttrace.domain.exchange import Headers
from agenttrace.proxy.upstream import Upstream
from agenttrace.utils.content_encoding import SUPPORTED_ENCODINGS

CALL_ID_HEADER = "x-agenttrace-call"

_HOP_BY_HOP_HEADERS = frozenset(
    {"connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "trailer", "transfer-encoding"}
)
_DROPPED_REQUEST_HEADERS = _HOP_BY_HOP_HEADERS | {"host", "expect", "upgrade", "http2-settings"}
_DROPPED_RESPONSE_HEADERS = _HOP_BY_HOP_HEADERS | {"upgrade", CALL_ID_HEADER}


def normalize_headers(headers: Iterable[tuple[str, str]]) -> Headers:
    """Return `headers` as an `HttpExchange` needs them: names in lower case, and invalid UTF-8 replaced in values."""
    return [
        (name.lower(), value if value.isascii() else value.encode(errors="surrogateescape").decode(errors="replace"))
        for name, value in headers
    ]


def is_websocket_upgrade(headers_by_name: dict[str, str]) -> bool:
    return headers_by_name.get("upgrade", "").lower() == "websocket"


def build_upstream_headers(
    headers: Iterable[tuple[str, str]], headers_by_name: dict[str, str], upstream: Upstream
) -> Headers:
    """Return the request headers to send to `upstream`, without `Host`, hop-by-hop and `x-agenttrace-*` headers.

    `headers_by_name` contains the same headers as `headers`, keyed by lower-case name.
    """
    dropped_names = _add_connection_options(_DROPPED_REQUEST_HEADERS, headers_by_name.get("connection"))
    # An AWS signature may cover `Accept-Encoding`.
    is_signed = headers_by_name.get("authorization", "").startswith("AWS4-")
    forwarded = []
    for name, value in headers:
        lowercase_name = name.lower()
        if lowercase_name in dropped_names or lowercase_name.startswith("x-agenttrace-"):
            continue
        if lowercase_name == "accept-encoding" and not is_signed:
            value = _filter_accept_encoding(value)
        if lowercase_name != "authorization" or not upstream.authorization:
            forwarded.append((name, value))
    if upstream.authorization:
        forwarded.append(("Authorization", upstream.authorization))
    return forwarded


def build_client_headers(headers: Iterable[tuple[str, str]], connection_header: str | None, call_id: str) -> Headers:
    """Return the response headers to send to the client, without hop-by-hop headers and with `call_id`."""
    dropped_names = _add_connection_options(_DROPPED_RESPONSE_HEADERS, connection_header)
    return [*[header for header in headers if header[0].lower() not in dropped_names], (CALL_ID_HEADER, call_id)]


def _add_connection_options(names: frozenset[str], connection_header: str | None) -> frozenset[str]:
    """Return `names` plus the names listed in `connection_header`, which are hop-by-hop too."""
    if connection_header in (None, "keep-alive", "close"):
        return names
    return names | {name.strip() for name in str(connection_header).lower().split(",")}


def _filter_accept_encoding(accept_encoding: str) -> str:
    """Remove the encodings that AgentTrace cannot decode, because such a response could not be masked or parsed."""
    entries = accept_encoding.split(",")
    supported = [entry for entry in entries if entry.partition(";")[0].strip().lower() in SUPPORTED_ENCODINGS]
    return ",".join(supported).strip() or "identity"
