"""Masks and parses the request and the response of an exchange."""

from bisect import bisect_left
from copy import copy
from functools import lru_cache
from itertools import accumulate
from urllib.parse import urlsplit

from msgspec import Struct, json

from agenttrace.analysis.conversation import build_result
from agenttrace.analysis.outcome import classify_outcome
from agenttrace.dialects.types import Reply
from agenttrace.domain.call import Event, ParsedCall
from agenttrace.domain.exchange import MAX_BODY_BYTES, URL_HEADERS, HttpExchange
from agenttrace.domain.identity import identify_client
from agenttrace.domain.request import ParsedRequest, RequestParser
from agenttrace.privacy import KnownSecrets, Masker
from agenttrace.privacy.credentials import RequestCredentials
from agenttrace.privacy.rules.propagation import exclude_guessable_secrets
from agenttrace.recording.stages.secrets import SessionSecretTracker
from agenttrace.recording.stages.state import ActiveCall, StagedCall
from agenttrace.storage.payload import Payload
from agenttrace.utils import content_encoding, jsonio
from agenttrace.utils.formatting import make_excerpt
from agenttrace.utils.urls import strip_userinfo

_TOO_LARGE_REASON = f"its response was over {MAX_BODY_BYTES // 2**20} MB, and only the start is stored"
_MAX_ERROR_CHARACTERS = 500


class MaskedRequest(Struct):
    """A request that has been masked and parsed, but not yet attributed to a client."""

    exchange: HttpExchange
    request: ParsedRequest
    credentials: RequestCredentials
    known_secrets: KnownSecrets


class ParsedResponse(Struct):
    """A response that has been masked and parsed, but not yet applied to its call."""

    active: ActiveCall
    body: bytes
    reply: Reply
    first_token_ms: float | None
    ended_at: float | None
    """None if the exchange was open when its chunks were read, even if it has ended since."""
    contextual_secrets: frozenset[bytes]


class CallParser:
    def __init__(self, masker: Masker, request_parser: RequestParser, secret_tracker: SessionSecretTracker) -> None:
        self._masker = masker
        self._request_parser = request_parser
        self._secret_tracker = secret_tracker

    def parse_request(self, exchange: HttpExchange) -> MaskedRequest:
        credentials = self._masker.extract_credentials(exchange.headers, exchange.query)
        request, known_secrets = self._request_parser.parse(exchange, credentials.known_secrets)
        return MaskedRequest(exchange, request, credentials, known_secrets)

    def identify_call(self, masked: MaskedRequest) -> StagedCall[ParsedCall]:
        """Read the client's identity from the headers, and compute the match key."""
        exchange = masked.exchange
        request = masked.request
        credentials = masked.credentials
        known_secrets = masked.known_secrets
        identity = identify_client(exchange, lambda text: self._masker.mask_text(text, known_secrets))
        priced_as = _strip_credentials(exchange.priced_as)
        call = ParsedCall(
            exchange.id,
            exchange.started_at,
            exchange.source,
            priced_as,
            request,
            request.compute_match_key(),
            identity,
            credentials.fingerprint,
            credentials.alias,
        )
        return StagedCall(exchange, call, known_secrets)

    def parse_response(self, active: ActiveCall) -> ParsedResponse:
        return self._read_response(active, active.payload)

    def parse_response_if_complete(self, active: ActiveCall) -> bool:
        """Parse and apply the response of an exchange that may be open. Return False if more of it may come."""
        payload = copy(active.payload)
        response = self._read_response(active, payload)
        reply = response.reply
        if not (response.ended_at or (reply.streamed and (reply.complete or reply.error))):
            return False
        active.payload = payload
        self.apply_response(response)
        return True

    def apply_response(self, response: ParsedResponse) -> ActiveCall:
        """Classify the outcome and set the call's result."""
        active = response.active
        exchange = active.exchange
        call = active.call
        reply = response.reply
        outcome, error = classify_outcome(exchange, reply)
        call.source = exchange.source
        call.result = build_result(
            call,
            reply,
            outcome=outcome,
            ended_at=response.ended_at,
            status=exchange.status,
            error=error and make_excerpt(self._masker.mask_text(error, active.known_secrets), _MAX_ERROR_CHARACTERS),
            first_token_ms=response.first_token_ms,
            last_chunk_at=exchange.chunk_times[-1] if exchange.chunk_times else None,
        )
        if response.contextual_secrets:
            active.unit.rows += self._secret_tracker.learn_values(call.trace.session, response.contextual_secrets)
        active.payload.reply = reply
        active.response_body = response.body
        return active

    def _mask_response_headers(self, active: ActiveCall) -> list[tuple[str, str]]:
        """Mask the query of a URL like that of a request, so that a replayed request for the URL matches."""
        headers = active.exchange.response_headers
        masked_headers = self._masker.mask_headers(headers, active.known_secrets)
        for index, (name, masked_value) in enumerate(masked_headers):
            if name in URL_HEADERS and masked_value and "?" in headers[index][1]:
                url, _, query = headers[index][1].partition("?")
                url = self._masker.mask_text(url, active.known_secrets)
                masked_headers[index] = name, f"{url}?{self._masker.mask_query(query, active.known_secrets)}"
        return masked_headers

    def mask_events(self, active: ActiveCall) -> None:
        """Mask the call's events, which may quote an earlier call from before a secret in it was identified."""
        for index, event in enumerate(active.events if self._masker.secret_index else ()):
            data = jsonio.dumps([event.message, event.data])
            if self._masker.secret_index.find_values(data):
                message, event_data = jsonio.loads(self._masker.mask_json(data, active.known_secrets).data)
                active.events[index] = Event(event.type, event.kind, message, event.span_id, event_data)

    def _read_response(self, active: ActiveCall, payload: Payload) -> ParsedResponse:
        """Decode, mask and parse the chunks received so far, and store in `payload` what a replay needs."""
        exchange = active.exchange
        call = active.call
        masker = self._masker
        dialect = call.request.dialect
        ended_at = exchange.ended_at
        # The event loop may still be appending, and it appends a chunk before that chunk's time.
        chunk_times = exchange.chunk_times[:]
        chunks, payload.unreplayable = _decode_chunks(exchange, exchange.chunks[: len(chunk_times)])
        request_mask_results = [
            block.mask_result for block in (*call.request.fields.values(), *call.history) if block.mask_result
        ]
        body = dialect.to_text(b"".join(chunks))
        if masker.secret_index:  # The session may have learned more values since the request.
            active.known_secrets = self._secret_tracker.get_known_secrets(call.trace.session, active.known_secrets)
        masked = masker.mask_body(body, active.known_secrets, request_mask_results)
        reply = dialect.parse_reply(exchange.status or 0, masked.data)
        contextual_secrets = masked.contextual_secrets
        # In a stream, a value is contiguous only in the parsed reply.
        if masker.secret_index and (
            values := self._secret_tracker.find_response_secrets(
                json.encode(reply) if reply.streamed else masked.data, call.trace.session, call.request
            )
        ):
            active.known_secrets = active.known_secrets.include_values(values)
            masked = masker.mask_body(body, active.known_secrets, request_mask_results)
            reply = dialect.parse_reply(exchange.status or 0, masked.data)
            contextual_secrets |= exclude_guessable_secrets(masked.contextual_secrets)
        if masked.values:
            # A replay recovers the request's own values from the incoming request, so only the others are sealed.
            request_values = call.request.collect_masked_values()
            payload.sealed = masker.seal_values(
                {
                    placeholder: value
                    for placeholder, value in masked.values.items()
                    if placeholder not in request_values
                }
            )
        payload.recipe = masked.restore_plan
        payload.response_headers = self._mask_response_headers(active)
        started_at = exchange.started_at
        if exchange.responded_at:
            payload.responded_ms = round((exchange.responded_at - started_at) * 1000)

        first_token_ms = None
        if reply.streamed or len(chunks) > 1:
            end_offsets = list(accumulate(map(len, chunks)))
            delays_ms = [int((chunk_time - started_at) * 1000) for chunk_time in chunk_times]
            payload.timing = list(zip(end_offsets, delays_ms, strict=False))
            if end_offsets and reply.first_token_offset is not None:
                chunk_index = min(bisect_left(end_offsets, reply.first_token_offset), len(end_offsets) - 1)
                first_token_ms = round((chunk_times[chunk_index] - started_at) * 1000, 1)
        return ParsedResponse(active, masked.data, reply, first_token_ms, ended_at, contextual_secrets)


@lru_cache(maxsize=256)
def _strip_credentials(url: str) -> str:
    """Return `url` without the parts that may contain a credential."""
    return strip_userinfo(urlsplit(url))._replace(query="", fragment="").geturl()


def _decode_chunks(exchange: HttpExchange, chunks: list[bytes]) -> tuple[list[bytes], str | None]:
    """Return `chunks` with their content encoding removed, and the reason why they are incomplete, or None."""
    incomplete_reason = _TOO_LARGE_REASON if exchange.response_bytes > MAX_BODY_BYTES else None
    encoding = exchange.response_encoding
    if not encoding:
        return chunks, incomplete_reason
    decoded_chunks = []
    try:
        decoder = content_encoding.ContentDecoder(encoding, MAX_BODY_BYTES)
        for chunk in chunks:
            decoded_chunks.append(decoder.feed(chunk))
    except content_encoding.DecodedSizeError:
        incomplete_reason = _TOO_LARGE_REASON
    except content_encoding.ContentDecodingError:
        # Data that cannot be decoded cannot be masked, so it is not stored.
        incomplete_reason = "its response could not be decompressed, and is not stored"
    return decoded_chunks, incomplete_reason
