"""Construction of a replayed response: the recorded body with masked values restored and bound values rewritten."""

from collections import ChainMap
from dataclasses import dataclass
from itertools import pairwise

from agenttrace.domain.call import LinkedCall
from agenttrace.domain.exchange import SyntheticResponse
from agenttrace.privacy import KnownSecrets, Masker, RestoreError, restore_values
from agenttrace.replay.matching.matcher import ReplayMatch, ReplayMatcher
from agenttrace.replay.reply_checks import AmbiguousRewriteError
from agenttrace.replay.rewriting import check_rewritten_reply, compute_replacements, rewrite_body
from agenttrace.storage.backends.base import Database
from agenttrace.storage.payload import Payload
from agenttrace.storage.tables.replay_calls import load_stored_response

# These describe the original transfer. A replayed body is sent decoded, on another connection and at another time.
_OMITTED_HEADERS = {"content-length", "content-encoding", "transfer-encoding", "connection", "keep-alive", "date"}


class UnreplayableError(Exception):
    """A recorded result cannot be replayed. The message is a lowercase clause that the caller embeds in a sentence."""


@dataclass(slots=True)
class ReplayResponder:
    db: Database
    masker: Masker
    matcher: ReplayMatcher
    use_recorded_timing: bool

    def build_response(
        self, call: LinkedCall, match: ReplayMatch, known_secrets: KnownSecrets
    ) -> tuple[SyntheticResponse, float | None]:
        """Return the response and the recorded cost in USD (None if unpriced), or raise `UnreplayableError`."""
        stored = load_stored_response(self.db, match.recorded.call_id)
        if not stored:
            raise UnreplayableError("its content is not stored: it was pruned, or recorded with `content: metadata`")
        payload = stored.payload
        if payload.unreplayable:
            raise UnreplayableError(payload.unreplayable)
        dialect = call.request.dialect
        text = stored.body
        if payload.recipe:
            text = self._restore_body(text, payload, match.collect_placeholder_values(call), known_secrets)
        if reply := payload.reply:
            message = reply.message
            try:
                if match.bindings and (
                    replacements := compute_replacements(match.bindings, message, text, call.context)
                ):
                    text = rewrite_body(text, replacements, reply.streamed)
                    masked_body = rewrite_body(stored.body, replacements, reply.streamed)
                    message = dialect.parse_reply(stored.status, masked_body).message
                    check_rewritten_reply(message, replacements)
            except AmbiguousRewriteError as error:
                raise UnreplayableError(str(error)) from None
            self.matcher.record_served_reply(reply.message, message)
        headers = [(name, value) for name, value in payload.response_headers if value and name not in _OMITTED_HEADERS]
        body = dialect.from_text(text)
        chunks = [body] if body else []
        delays = None
        if self.use_recorded_timing and body:
            chunks, delays = _split_into_timed_chunks(body, payload)
        return SyntheticResponse(stored.status, headers, chunks, delays, payload.cut), stored.cost_usd

    def _restore_body(
        self, text: bytes, payload: Payload, request_values: dict[str, str], known_secrets: KnownSecrets
    ) -> bytes:
        sealed_values = self.masker.unseal_values(payload.sealed) if payload.sealed else {}
        values = ChainMap(request_values, self.matcher.placeholder_values, sealed_values)
        try:
            return restore_values(text, payload.recipe, values, known_secrets)
        except RestoreError:
            raise UnreplayableError(
                "its reply contains a masked value that is in no request and is not sealed with an available key. "
                "Record with `privacy.seal` on; for a cassette, export it with --sealed and share `replay.cassette_key`"
            ) from None


def _split_into_timed_chunks(body: bytes, payload: Payload) -> tuple[list[bytes], list[float]]:
    """Split `body` at the recorded chunk boundaries. Return the non-empty chunks and their delays in seconds."""
    timing = payload.timing or [(len(body), payload.responded_ms or 0)]
    # Rewriting may have changed the length of `body`, so the last chunk always extends to its end.
    boundaries = [0, *[end for end, _ in timing[:-1]], len(body)]
    chunks = []
    delays = []
    for (start, end), (_, delay_ms) in zip(pairwise(boundaries), timing, strict=True):
        if chunk := body[start:end]:
            chunks.append(chunk)
            delays.append(delay_ms / 1000)
    return chunks, delays
