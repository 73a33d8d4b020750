"""Keeps a secret masked after the text that identified it has left the conversation.

A request is masked before its session is known, so it is searched for the secrets of all recent sessions, through the
masker's `SecretIndex`. That search misses blocks that were cached or scanned before a secret was learned. Once the
request is linked, those are checked against the values of its own session, which also mask the response.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from cachetools import LRUCache

from agenttrace.domain.blocks import Block
from agenttrace.domain.call import ParsedCall, Session
from agenttrace.domain.request import ParsedRequest, RequestParser
from agenttrace.privacy import KnownSecrets, Masker
from agenttrace.privacy.crypto import to_bytes
from agenttrace.privacy.secret_index import MAX_LOCATORS
from agenttrace.recording.stages.state import StagedCall
from agenttrace.storage.backends.base import Database, StoreUnavailableError
from agenttrace.storage.rows import Row
from agenttrace.storage.tables.secret_locators import LocatorLoader, SecretLocatorRow, find_session_values

_MAX_CACHED_VALUES = 2 * MAX_LOCATORS
_MAX_EARLIER_MASKINGS = 4


@dataclass(slots=True, repr=False)
class _SessionState:
    values: set[bytes] = field(default_factory=set)
    """The values whose rows have been built."""
    known_secrets: KnownSecrets = field(default_factory=KnownSecrets)
    """As many of `values` as it can contain, and the credentials of the latest request."""


class SessionSecretTracker:
    def __init__(self, db: Database, masker: Masker, request_parser: RequestParser) -> None:
        self._db = db
        self._masker = masker
        self._index = masker.secret_index
        self._loader = LocatorLoader(self._index)
        self._request_parser = request_parser
        self._states: LRUCache[str, _SessionState] = LRUCache(_MAX_CACHED_VALUES, lambda state: len(state.values) + 1)

    def load_stored_secrets(self) -> None:
        """Add the locators that other processes have stored since the last call to the index."""
        with suppress(StoreUnavailableError):
            for session_id in self._loader.load_recent(self._db):
                self._states.pop(session_id, None)  # Its next request is then searched in full.

    def learn_values(self, session: Session, values: Iterable[bytes]) -> list[Row]:
        """Mask `values` from now on. Return the rows to store for those that are new to `session`."""
        state = self._states.get(session.id) or _SessionState()
        new_values = frozenset(islice(sorted(set(values) - state.values), MAX_LOCATORS - len(state.values)))
        if new_values or session.id not in self._states:
            state.values |= new_values
            state.known_secrets = state.known_secrets.learn_values(new_values)
            self._states[session.id] = state  # This also updates its size.
        return [SecretLocatorRow(session.id, *locator) for locator in self._index.add_values(new_values)]

    def get_known_secrets(self, session: Session, request_secrets: KnownSecrets) -> KnownSecrets:
        """Return the values of `session`, with the credentials in `request_secrets`."""
        state = self._states.get(session.id)
        if not (state and state.values):
            return request_secrets
        state.known_secrets = state.known_secrets.replace_credentials(request_secrets)
        return state.known_secrets

    def find_response_secrets(self, data: bytes, session: Session, request: ParsedRequest) -> frozenset[bytes]:
        """Return the indexed values to mask in `data`, the response to `request`."""
        if values := self._index.find_values(data):
            with suppress(StoreUnavailableError):
                request_values = values.intersection(map(to_bytes, request.collect_masked_values().values()))
                return request_values | find_session_values(self._db, self._index, session.id, data)
        return values

    def remask_request(self, staged: StagedCall[ParsedCall], session: Session) -> tuple[ParsedCall, list[Row]]:
        """Learn the secrets of a request in `session`, and mask that session's secrets in all parts of the request.

        Return the call, which is a copy if its request changed, and the rows to store.
        """
        call = staged.call
        if not (self._index or staged.known_secrets.learned_values):
            return call, []
        blocks = _list_blocks(call.request)
        values = {value for block in blocks if block.mask_result for value in block.mask_result.contextual_secrets}
        values |= staged.known_secrets.learned_values
        if session.steps > 1 and session.id not in self._states:
            if not self._loader.is_complete:
                with suppress(StoreUnavailableError):
                    self._loader.load_session(self._db, session.id)
            values |= self._find_unmasked_values(blocks)
        rows = self.learn_values(session, values)
        known_secrets = self.get_known_secrets(session, staged.known_secrets)
        if not known_secrets.learned_values:
            return call, rows
        if _has_unmasked_values(call.request, known_secrets):
            credentials = self._extract_credentials(staged)
            request, _ = self._request_parser.parse(staged.exchange, credentials, known_secrets)
            call = _replace_request(call, request)
            for block in _list_blocks(request):
                block.checked_key = known_secrets.cache_key  # What remains only resembles a value.
        identity = call.identity
        identity.agent = identity.agent and self._masker.mask_text(identity.agent, known_secrets)
        identity.user = identity.user and self._masker.mask_text(identity.user, known_secrets)
        return call, rows

    def iter_other_maskings(self, staged: StagedCall[ParsedCall], message_count: int) -> Iterator[ParsedCall]:
        """Yield the call as it would have been masked at other times, latest first.

        An earlier call was indexed with the secrets that were known then. Nothing is yielded unless the masking of the
        last `message_count` messages depends on the time. The results may contain secrets: use them only for linking.
        """
        if not self._index:
            return
        request = staged.call.request
        blocks = [block for block in _list_blocks(request) if block.message][-message_count:]
        unmasked_values = self._find_unmasked_values(blocks)
        values = {value for block in blocks if block.mask_result for value in block.mask_result.located_secrets}
        times = self._index.list_learning_times(values | unmasked_values)
        times[_MAX_EARLIER_MASKINGS - 1 : -1] = []
        for learned_at in [math.inf, *times] if unmasked_values else times:
            with self._index.ignore_values_since(learned_at):
                request, _ = RequestParser(self._masker).parse(staged.exchange, self._extract_credentials(staged))
            yield _replace_request(staged.call, request)

    def _find_unmasked_values(self, blocks: list[Block]) -> frozenset[bytes]:
        return self._index.find_values(b"\n".join([block.data for block in blocks]))

    def _extract_credentials(self, staged: StagedCall[ParsedCall]) -> KnownSecrets:
        return self._masker.extract_credentials(staged.exchange.headers, staged.exchange.query).known_secrets


def _list_blocks(request: ParsedRequest) -> list[Block]:
    return [*request.fields.values(), *request.history]


def _has_unmasked_values(request: ParsedRequest, known_secrets: KnownSecrets) -> bool:
    """Return False only if `request` contains none of `known_secrets`. Each block is searched once for each set."""
    cache_key = known_secrets.cache_key
    for block in _list_blocks(request):
        if block.checked_key != cache_key:
            if known_secrets.may_occur_in(block.data):
                return True
            block.checked_key = cache_key
    return known_secrets.may_occur_in(f"{request.path}?{request.query}".encode(errors="replace"))


def _replace_request(call: ParsedCall, request: ParsedRequest) -> ParsedCall:
    return replace(call, request=request, match_key=request.compute_match_key())
