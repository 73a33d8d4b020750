"""Links each call to the calls before it, and indexes it for the calls after it."""

import logging
from functools import partial

from msgspec.structs import replace

from agenttrace.analysis.conversation import build_linked_call
from agenttrace.analysis.linking.linker import Linker, build_title
from agenttrace.domain.call import AnalyzedCall, LinkedCall, ParsedCall
from agenttrace.domain.exchange import HttpExchange
from agenttrace.recording.batching import QueueSnapshot
from agenttrace.recording.linking.cluster import ClusterCoordinator
from agenttrace.recording.linking.link_index import LinkIndex
from agenttrace.recording.linking.open_streams import OpenStreamIndexer
from agenttrace.recording.stages.secrets import SessionSecretTracker
from agenttrace.recording.stages.state import ActiveCall, StagedCall
from agenttrace.recording.write_buffer import WriteBuffer
from agenttrace.storage.session_order import SessionOrder
from agenttrace.storage.tables.links import LinkRow
from agenttrace.storage.writing.write_unit import WriteUnit
from agenttrace.utils.clock import get_timestamp

logger = logging.getLogger(__name__)


class CallLinker:
    """Runs the `Linker`, after making sure that the index has every reply that the request may continue."""

    def __init__(
        self,
        linker: Linker,
        link_index: LinkIndex,
        open_streams: OpenStreamIndexer,
        cluster: ClusterCoordinator | None,
        write_buffer: WriteBuffer,
        snapshot: QueueSnapshot,
        session_order: SessionOrder,
        secret_tracker: SessionSecretTracker,
    ) -> None:
        self._linker = linker
        self._link_index = link_index
        self._open_streams = open_streams
        self._cluster = cluster
        self._write_buffer = write_buffer
        self._snapshot = snapshot
        self._session_order = session_order
        self._secret_tracker = secret_tracker
        self._loaded_join_count = -1

    def synchronize_with_peers(self, exchange: HttpExchange) -> HttpExchange:
        """Wait until other proxies have stored the replies that `exchange` may continue, and load their secrets."""
        if cluster := self._cluster:
            self._open_streams.linking_call_ids.add(exchange.id)
            try:
                cluster.wait_for_peers(min(exchange.started_at, self._snapshot.taken_at), self._write_buffer.flush)
            finally:
                self._open_streams.linking_call_ids.remove(exchange.id)
            if cluster.other_peers or cluster.join_count != self._loaded_join_count:
                self._loaded_join_count = cluster.join_count
                self._secret_tracker.load_stored_secrets()
        return exchange

    def link_call(self, staged: StagedCall[ParsedCall]) -> StagedCall[AnalyzedCall]:
        parsed = staged.call
        cluster = self._cluster
        self._open_streams.linking_call_ids.add(parsed.id)
        try:
            self._open_streams.index_open_streams(parsed.started_at)
            position = self._linker.find_position(parsed, partial(self._secret_tracker.iter_other_maskings, staged))
        finally:
            self._open_streams.linking_call_ids.remove(parsed.id)
        trace = position.trace
        if cluster and position.attempt == 1:
            is_write_failing = self._write_buffer.is_write_failing
            position.step = cluster.claim_step(trace.session, position.step, is_write_failing=is_write_failing)
        if position.step == position.attempt == 1:
            self._session_order.add_session(trace.session.id, trace.session.started_at)
        parsed, secret_rows = self._secret_tracker.remask_request(staged, trace.session)
        if secret_rows:
            self._write_buffer.add(WriteUnit(secret_rows))
        if parsed is not staged.call and not position.previous and trace.started_at == parsed.started_at:
            trace.title = build_title(parsed)
        call = build_linked_call(parsed, position)
        if trace.updated_at > call.started_at and trace.updated_at > get_timestamp():
            # The clock has stepped back since the trace's previous call, or another proxy's clock is ahead.
            call.ordered_at = trace.updated_at = trace.updated_at + 0.001
        self._link_index.pin_call(call)
        if logger.isEnabledFor(logging.DEBUG):
            _log_position(call)
        known_secrets = self._secret_tracker.get_known_secrets(trace.session, staged.known_secrets)
        return StagedCall(staged.exchange, call, known_secrets)

    def index_call(self, active: ActiveCall) -> ActiveCall:
        """Index a call whose reply is known, and add the index entries to its rows."""
        call = active.call
        links = self._linker.build_links(call)
        active.unit.rows += [LinkRow(*link, call.ordered_at or call.started_at, call.id) for link in links]
        self._link_index.index_call(call, links)
        return active

    def abandon_call(self, active: ActiveCall) -> None:
        """Mark a call that could not be recorded as ended, so that the index releases it and a limit charges it."""
        call = active.call
        call.result = replace(call.result, ended_at=active.exchange.ended_at)
        call.is_continued = True
        self._link_index.index_call(call, [])


def _log_position(call: LinkedCall) -> None:
    trace = call.trace
    if call.attempt > 1:
        reason = f"attempt {call.attempt} of span {call.span_id}"
    elif call.previous_id:
        reason = f"continues call {call.previous_id}"
    elif trace.auxiliary:
        reason = f"auxiliary ({trace.auxiliary})"
    else:
        reason = f"sub-agent under span {trace.parent_span_id}" if trace.parent_span_id else "no predecessor"
    logger.debug("Call %s: step %d of session %s, trace %s; %s", call.id, call.step, trace.session.id, trace.id, reason)
