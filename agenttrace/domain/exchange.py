"""A transport-independent HTTP exchange. A transport populates it, and the addons and the recorder read it."""

from dataclasses import dataclass, field

from agenttrace.enums import CallSource, InterruptedBy, RefusalCode
from agenttrace.utils.clock import get_timestamp
from agenttrace.utils.ids import generate_id

MAX_BODY_BYTES = 128 * 1024 * 1024
"""A larger request is refused. A larger response is relayed completely, but recorded only up to this size."""

# If a client disconnects while a limit delays its request, mitmproxy reports that only after the request is released,
# and does not forward it. An exchange that ends this soon after its release therefore counts as not sent.
_RELEASE_GRACE_SECONDS = 0.05

URL_HEADERS = frozenset(
    {"location", "operation-location", "azure-asyncoperation", "x-goog-upload-url", "x-goog-upload-control-url"}
)
"""The response headers with a URL that the client requests next. Its query may be a credential."""
UPSTREAM_URL_PREFIX = "upstream://"
"""Begins the recorded form of such a URL, in which the upstream's name replaces the upstream's URL."""

type Headers = list[tuple[str, str]]


@dataclass(slots=True, frozen=True)
class SyntheticResponse:
    """A response that AgentTrace generates instead of forwarding the request: a replayed response or a refusal."""

    status: int
    headers: Headers
    """Excludes `content-length`, `transfer-encoding` and `x-agenttrace-call`, which the transport adds."""
    chunks: list[bytes]
    delays: list[float] | None = None
    """When to send each chunk, in seconds after the request arrived. None sends all chunks immediately."""
    is_truncated: bool = False
    """Whether the recorded stream was interrupted. If so, the connection is closed without terminating the body."""


@dataclass(slots=True, eq=False)
class HttpExchange:
    """One request and its response. It contains unmasked secrets, so it must never be logged or stored."""

    method: str
    upstream: str
    """The upstream's name. Replay matching uses this, never the upstream's URL."""
    priced_as: str
    """The base URL of the provider whose prices apply."""
    path: str
    """The path relative to the upstream's URL, without the query string."""
    query: str
    headers: Headers = field(repr=False)
    """All request headers, including AgentTrace's own, with lowercase names."""
    body: bytes = field(repr=False)
    """The request body with its `content-encoding` decoded, or as received if decoding failed."""
    session: str | None = None
    """The session name from a `/s/<session>/` path prefix. Session headers are parsed later, with the request."""
    upstream_url: str = ""
    """The upstream's URL, with `-` in place of each component that may be a credential."""

    id: str = field(default_factory=generate_id)
    started_at: float = field(default_factory=get_timestamp)
    source: CallSource = CallSource.LIVE
    refusal_code: RefusalCode | None = None
    """Set if AgentTrace refused the request."""
    delayed_until: float = 0
    """When a limit released the delayed request: infinity while it is waiting, and 0 if it was never delayed."""
    replayed_from: str | None = None
    status: int | None = None
    response_headers: Headers = field(default_factory=list, repr=False)
    """The response headers, with lowercase names."""
    chunks: list[bytes] = field(default_factory=list, repr=False)
    """The response body as received, with its `content-encoding` not yet decoded."""
    chunk_times: list[float] = field(default_factory=list, repr=False)
    response_bytes: int = 0
    responded_at: float | None = None
    ended_at: float | None = None
    interrupted_by: InterruptedBy | None = None
    """Set if the exchange ended early: the client disconnected, the provider failed, or the proxy shut down."""
    failure: str | None = None
    """A human-readable description of the transport error."""

    @property
    def ended_while_delayed(self) -> bool:
        """Whether the exchange ended while a limit was delaying it, so that it never reached a provider."""
        is_abandoned = self.status is None and self.interrupted_by in (InterruptedBy.CLIENT, InterruptedBy.PROXY)
        return is_abandoned and (self.ended_at or 0) - self.delayed_until < _RELEASE_GRACE_SECONDS

    @property
    def response_encoding(self) -> str:
        """The response's content codings, separated by commas. Empty if it has none."""
        return ",".join([value for name, value in self.response_headers if name == "content-encoding"])

    def start_response(self, status: int, headers: Headers) -> None:
        self.status = status
        self.response_headers = headers
        self.responded_at = get_timestamp()

    def add_chunk(self, data: bytes) -> None:
        self.response_bytes += len(data)
        if self.response_bytes <= MAX_BODY_BYTES:
            self.chunks.append(data)
            self.chunk_times.append(get_timestamp())

    def mark_interrupted(self, interrupted_by: InterruptedBy, failure: str) -> None:
        self.interrupted_by = interrupted_by
        self.failure = failure
