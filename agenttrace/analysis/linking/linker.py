"""Assigns each call to a span, a trace and a session, and builds the links through which later calls find it."""

from collections.abc import Callable, Iterator
from functools import partial

from agenttrace.analysis.auxiliary import detect_auxiliary_purpose, has_tool_definitions
from agenttrace.analysis.conversation import find_handoff_target
from agenttrace.analysis.linking.index import CallIndex, load_indexed_calls
from agenttrace.analysis.linking.keys import MAX_IDS, LinkKey, ReplySignature, compute_link_key, extract_task_texts
from agenttrace.analysis.linking.predecessor import contains_reply, find_predecessor
from agenttrace.analysis.linking.subagents import ParentSpan, find_parent_by_task, find_parent_in_thread
from agenttrace.domain.call import AnalyzedCall, CallPosition, ParsedCall, Session, Trace
from agenttrace.enums import AuxiliaryPurpose, CallOutcome, Operation, SessionSource
from agenttrace.utils.formatting import make_excerpt
from agenttrace.utils.ids import generate_id

RETRY_WINDOW_SECONDS = 300
"""An equal request that starts within this time after a failure is a retry."""

_MAX_ATTEMPT_AGE_SECONDS = 12 * RETRY_WINDOW_SECONDS
_MIN_CACHED_ATTEMPTS = 2048

type OtherMaskings = Callable[[int], Iterator[ParsedCall]]
"""Yields a call as it was masked at other times, if that affects the given number of its last messages."""


class Linker:
    def __init__(
        self,
        index: CallIndex,
        digest: Callable[[bytes], str],
        source: SessionSource = SessionSource.LIVE,
        launched_session: Session | None = None,
        program: str | None = None,
    ) -> None:
        """Create a linker that derives session ids with `digest`, a keyed hash function.

        If `launched_session` is set, every call belongs to it, and `program` is the default agent name.
        """
        self._index = index
        self._digest = digest
        self._source = source
        self._launched_session = launched_session
        self._program = program
        # A replay repeats the recording's ids and text. Its own namespace prevents it from being linked to them.
        if launched_session:
            self._namespace = launched_session.id
        else:
            self._namespace = "" if source == SessionSource.LIVE else generate_id()
        self._call_ids_by_attempt_key: dict[int, str] = {}

    def find_position(self, call: ParsedCall, other_maskings: OtherMaskings = lambda _: iter(())) -> CallPosition:
        """Return the span of the attempt that `call` retries, or else a new span with the session's next step."""
        attempt_key = self._compute_attempt_key(call)
        if retried_call := self._find_retried_call(call, attempt_key):
            retried_call.is_retried = True
            trace = retried_call.trace
            previous = retried_call.previous
            span_id = retried_call.span_id
            span_started_at = retried_call.span_started_at
            step = retried_call.step
            attempt = retried_call.attempt + 1
        else:
            trace, previous = self._resolve_trace(call, other_maskings)
            span_id = generate_id()
            span_started_at = call.started_at
            step = trace.session.steps = max(trace.session.steps, previous.step if previous else 0) + 1
            attempt = 1
        trace.end_user = trace.end_user or call.user
        trace.latest_key_fingerprint = call.key_fingerprint
        if previous:
            previous_id = previous.id
            depth = previous.depth + 1
            agent = call.identity.agent or find_handoff_target(previous.result.reply.message) or previous.agent
        else:
            previous_id = None
            depth = 0
            agent = call.identity.agent or trace.agent
        call_ids = self._call_ids_by_attempt_key
        call_ids[attempt_key] = call.id
        if len(call_ids) > 2 * _MIN_CACHED_ATTEMPTS:
            self._call_ids_by_attempt_key = dict(list(call_ids.items())[_MIN_CACHED_ATTEMPTS:])
        return CallPosition(trace, span_id, span_started_at, step, attempt, agent, previous_id, depth, previous)

    def build_links(self, call: AnalyzedCall) -> list[LinkKey]:
        """Return the links under which to index `call`, whose reply must be known."""
        scope = self._get_thread_scope(call)
        request, reply = call.request, call.result.reply
        has_succeeded = call.result.outcome == CallOutcome.OK
        links = [] if has_succeeded else [LinkKey(self._compute_attempt_key(call))]
        if call.trace.auxiliary or request.dialect.operation != Operation.CHAT:
            return links
        if call.identity.thread_id:
            links.append(LinkKey(compute_link_key(self._namespace, "thread", call.identity.thread_id)))
        signature = ReplySignature.from_messages([reply.message])
        if not has_succeeded and not signature.canonical_text:
            return links
        links += signature.build_links(scope, request.history)
        if request.options.provider_stores_reply:
            links += [LinkKey(compute_link_key(scope, "id", reply_id)) for reply_id in reply.referable_ids[:MAX_IDS]]
        if request.options.conversation_id:
            links.append(LinkKey(compute_link_key(scope, "conversation", request.options.conversation_id)))
        tasks = {task for tool_call in signature.tool_calls for task in extract_task_texts(tool_call)}
        return links + [LinkKey(compute_link_key(self._get_session_scope(call), "task", task)) for task in tasks]

    def get_or_create_session(self, name: str | None, client_id: str | None, started_at: float) -> Session:
        if self._launched_session:
            return self._launched_session
        if not (label := name or client_id):
            return Session(generate_id(), started_at, started_at, self._source)
        # The id is derived from the label, so that every process that shares the store computes the same id.
        session_id = self._digest(f"session\n{self._namespace}\n{label}".encode())[:16]
        session = Session(session_id, started_at, started_at, self._source, name, client_id)
        return self._index.get_or_add_session(session)

    def _find_retried_call(self, call: ParsedCall, attempt_key: int) -> AnalyzedCall | None:
        """Return the earlier attempt that `call` retries, or None if `call` is a first attempt."""
        entries = self._index.find_entries(attempt_key, 0, 0)
        retry_count = call.identity.retry_count
        if not (entries or retry_count):
            return None
        entries = [entry for entry in entries if call.started_at - entry.started_at < _MAX_ATTEMPT_AGE_SECONDS]
        failed_calls = reversed(load_indexed_calls(self._index, entries))
        candidates = [failed_call for failed_call in failed_calls if _may_be_retry_of(call, failed_call)]
        if candidates:
            return next((candidate for candidate in candidates if candidate.attempt == retry_count), candidates[0])
        if not retry_count:
            return None
        # The SDK abandoned an attempt that did not fail at the proxy: it is still in flight, or its reply was too late.
        latest_id = self._call_ids_by_attempt_key.get(attempt_key)
        latest = self._index.get_call(latest_id) if latest_id else None
        return latest if latest and not latest.is_retried and not latest.is_continued else None

    def _resolve_trace(self, call: ParsedCall, other_maskings: OtherMaskings) -> tuple[Trace, AnalyzedCall | None]:
        """Return the existing or new trace of `call`, and the call that it continues, if any."""
        identity = call.identity
        purpose = detect_auxiliary_purpose(call)
        has_reply = contains_reply(call)
        previous = find_predecessor(self._index, self._get_thread_scope(call), call) if has_reply else None
        if has_reply and not previous:
            # The predecessor was indexed with the secrets that were known at its time.
            variants = other_maskings(len(call.request.history))
            scope = self._get_thread_scope(call)
            previous = next(filter(None, (find_predecessor(self._index, scope, variant) for variant in variants)), None)
        thread_call = self._find_latest_in_thread(identity.thread_id)
        if purpose:
            related_call = previous or thread_call
            session = related_call.trace.session if related_call else None
            return self._create_trace(call, session, auxiliary=purpose), None
        if previous:
            return previous.trace, previous
        parent = None
        if not thread_call and (parent_thread_call := self._find_latest_in_thread(identity.parent_thread_id)):
            parent = find_parent_in_thread(parent_thread_call, call)
        elif not has_reply:
            has_session_label = bool(self._launched_session or identity.session_name or identity.client_session_id)
            scope = self._get_session_scope(call)
            find_parent = partial(find_parent_by_task, self._index, scope, has_session_label=has_session_label)
            parent = find_parent(call) or next(filter(None, map(find_parent, other_maskings(1))), None)
        if parent:
            return self._create_trace(call, parent.trace.session, parent), None
        if not thread_call:
            return self._create_trace(call, None), None
        if has_tool_definitions(call.request.fields.values()):
            # The thread id identifies the same conversation, so its history was compacted or rewritten.
            previous = thread_call if thread_call.result.outcome == CallOutcome.OK else thread_call.previous
            return thread_call.trace, previous
        # A call without tools is auxiliary if the thread's own calls have tools.
        purpose = AuxiliaryPurpose.OTHER if has_tool_definitions(thread_call.context) else None
        return self._create_trace(call, thread_call.trace.session, auxiliary=purpose), None

    def _create_trace(
        self,
        call: ParsedCall,
        session: Session | None,
        parent: ParentSpan | None = None,
        auxiliary: AuxiliaryPurpose | None = None,
    ) -> Trace:
        identity = call.identity
        agent = identity.agent or (parent.agent if parent else None) or identity.program or self._program
        return Trace(
            generate_id(),
            session or self._resolve_session(call),
            call.started_at,
            call.started_at,
            parent.span_id if parent else None,
            auxiliary,
            agent,
            title=build_title(call),
            traceparent=identity.traceparent,
        )

    def _resolve_session(self, call: ParsedCall) -> Session:
        identity = call.identity
        # The W3C trace id only groups new traces, because some instrumentation generates a new one for every call.
        client_id = identity.client_session_id or (identity.traceparent[3:35] if identity.traceparent else None)
        return self.get_or_create_session(identity.session_name, client_id, call.started_at)

    def _find_latest_in_thread(self, thread_id: str | None) -> AnalyzedCall | None:
        if not thread_id:
            return None
        entries = self._index.find_entries(compute_link_key(self._namespace, "thread", thread_id), 0, 0)
        return self._index.get_call(entries[0].call_id) if entries else None

    def _get_session_scope(self, call: ParsedCall) -> str:
        return f"{self._namespace}/{call.identity.session_name or call.identity.client_session_id or ''}"

    def _get_thread_scope(self, call: ParsedCall) -> str:
        # A Codex sub-agent inherits its parent's history. Only the thread id distinguishes it from the parent.
        return f"{self._get_session_scope(call)}/{call.identity.thread_id or ''}"

    def _compute_attempt_key(self, call: ParsedCall) -> int:
        """Return the link key that all attempts of one request share."""
        request_key = f"{call.key_fingerprint} {call.user} {call.match_key}"
        return compute_link_key(self._get_thread_scope(call), "attempt", request_key)


def _may_be_retry_of(call: ParsedCall, failed_call: AnalyzedCall) -> bool:
    if failed_call.is_retried or failed_call.started_at > call.started_at:
        return False
    # A stream that is still open is indexed as failed only after the client has received its error event.
    if call.identity.retry_count or failed_call.result.ended_at is None:
        return True
    # A call that started before the failure is a parallel call. However, the client may detect an interrupted stream
    # before the proxy does, so allow a small overlap if there was no error status.
    tolerance_seconds = 0 if (failed_call.result.status or 0) >= 400 else 1
    return -tolerance_seconds <= call.started_at - (failed_call.result.ended_at or 0) < RETRY_WINDOW_SECONDS


def build_title(call: ParsedCall) -> str:
    """Return an excerpt of the user's latest text, skipping the tagged context that coding agents inject."""
    blocks = (*call.request.fields.values(), *call.request.history)
    parts = [part for block in blocks if block.message and block.role == "user" for part in block.message.parts]
    user_parts = [part for part in parts if not part.lstrip().startswith(("<", "# AGENTS.md"))] or parts
    return make_excerpt(user_parts[-1]) if user_parts else f"{call.request.method} {call.request.path}"
