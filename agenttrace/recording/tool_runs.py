"""Records the tool calls that instrumented tools report themselves."""

import json
import re
import shlex
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec import Struct

from agenttrace.analysis.outcome import format_refusal_error
from agenttrace.analysis.tool_reports import ReportedResult
from agenttrace.domain.call import AnalyzedCall, Event, Session, Trace
from agenttrace.domain.exchange import Headers, HttpExchange
from agenttrace.enums import AuxiliaryPurpose, RefusalCode, TraceState
from agenttrace.privacy import KnownSecrets, MaskResult
from agenttrace.privacy.crypto import to_bytes
from agenttrace.recording.context import RecorderContext
from agenttrace.recording.rows.builders import build_trace_row
from agenttrace.recording.tool_spans import (
    RequestedTool,
    RequestedToolRegistry,
    apply_measurement,
    build_requested_span_row,
    build_unrequested_span_row,
)
from agenttrace.storage.packing import pack
from agenttrace.storage.rows import EventRow, MeasuredSpanRow, Row
from agenttrace.storage.tables.tool_runs import ToolRunRow
from agenttrace.tool_sdk.client import ReplayMiss
from agenttrace.tool_sdk.mcp_requests import split_arguments
from agenttrace.utils import jsonio
from agenttrace.utils.formatting import make_excerpt
from agenttrace.utils.ids import generate_id

_MAX_RECENT_REQUESTS = 32
_MAX_OPEN_RUNS = 10_000
_MAX_NAME_CHARACTERS = 200
_DIRECTORY_PREFIX = re.compile(r"^.*[/\\](?=.)", re.DOTALL)


class ToolRunReport(Struct):
    """The report that a tool sends before it runs."""

    method: str
    name: str
    process: str
    server: list[str] = []
    """The command of the MCP server, or empty for a Python function."""
    parent: str | None = None
    """The id of the enclosing run, if one tool called another."""


@dataclass(eq=False)
class ToolRun:
    """The state of a reported tool call until its rows are buffered."""

    row: ToolRunRow
    """Its `answer` is empty until the run ends."""
    arguments: MaskResult
    known_secrets: KnownSecrets
    session_name: str | None
    process_id: str
    parent: ToolRun | None
    requested_tool: RequestedTool | None = None
    open_stream_ids: set[str] = field(default_factory=set)
    """The model calls that were still streaming when the run began. One of them may have requested it."""
    span_and_trace: tuple[MeasuredSpanRow, Trace] | None = None
    result: ReportedResult | None = None
    answer_secrets: frozenset[bytes] = field(default=frozenset(), repr=False)
    duration_seconds: float = 0
    ended_at: float = 0
    events: list[Event] = field(default_factory=list)

    @property
    def is_tool_call(self) -> bool:
        """False for MCP requests that are not tool calls, such as `initialize` and `tools/list`."""
        return self.row.method == "tools/call" or not self.row.server

    @cached_property
    def parsed_arguments(self) -> Any:
        return jsonio.loads(self.arguments.data)

    @property
    def tool_arguments(self) -> Any:
        """`parsed_arguments` without the context of an MCP request."""
        return split_arguments(self.parsed_arguments)[0]


class ToolRunRecorder:
    """The event loop calls `on_exchange_ended`. All other methods run on the recorder thread."""

    def __init__(self, context: RecorderContext, stores_content: bool) -> None:
        self._context = context
        self._masker = context.masker
        self._stores_content = stores_content
        self._requested_tools = RequestedToolRegistry()
        self._open_runs: OrderedDict[str, ToolRun] = OrderedDict()
        self._unmatched_runs: list[ToolRun] = []
        """The runs that are waiting for their `open_stream_ids` to be recorded."""
        self._missed_trace_ids: set[str] = set()
        """The auxiliary traces in which a tool raised `ReplayMiss`."""
        self._recent_requests: deque[tuple[Headers, str]] = deque(maxlen=_MAX_RECENT_REQUESTS)
        """The unmasked headers and query string of each."""

    def on_exchange_ended(self, exchange: HttpExchange) -> None:
        """Remember the credentials of `exchange`, so that they are masked if a tool prints them."""
        self._recent_requests.append((exchange.headers, exchange.query))

    def on_call_recorded(self, call: AnalyzedCall) -> None:
        """Remember the tool calls in `call`, and match the runs that began while it was streaming."""
        self._requested_tools.update_from_call(call)
        for run in [run for run in self._unmatched_runs if call.id in run.open_stream_ids]:
            run.requested_tool = self._claim_requested_tool(run, call.id)
            run.open_stream_ids.remove(call.id)
            if run.requested_tool or not run.open_stream_ids:
                run.open_stream_ids.clear()
                self._unmatched_runs.remove(run)
                self._write_if_ready(run)

    def begin_run(
        self, report: ToolRunReport, arguments: bytes, session_name: str | None, started_at: float
    ) -> ToolRun:
        """Mask the report, and match it to the tool call that a model requested, if there is one."""
        masker = self._masker
        known_secrets = self._collect_known_secrets(" ".join([report.method, report.name, *report.server]))
        masked_arguments = masker.mask_json(arguments, known_secrets)
        server_words = self._mask_command(report.server, known_secrets)
        server = shlex.join([_DIRECTORY_PREFIX.sub("", word) for word in server_words])
        method = make_excerpt(masker.mask_text(report.method, known_secrets), _MAX_NAME_CHARACTERS)
        name = make_excerpt(masker.mask_text(report.name, known_secrets), _MAX_NAME_CHARACTERS)
        # `jsonio` would replace all invalid UTF-8 with one character, so different arguments would share a key.
        match_key = masker.compute_digest(json.dumps(json.loads(arguments), sort_keys=True).encode())
        is_nested = int(report.parent is not None)
        packed_arguments = pack(masked_arguments.data)
        row = ToolRunRow(
            generate_id(), "", None, started_at, is_nested, server, method, name, match_key, packed_arguments, b""
        )
        masked_session_name = None
        if session_name and not self._context.launched_session:
            masked_session_name = make_excerpt(masker.mask_text(session_name), _MAX_NAME_CHARACTERS)
        known_secrets = known_secrets.learn_from_result(masked_arguments)
        masker.secret_index.add_values(masked_arguments.contextual_secrets)
        parent = self._open_runs.get(report.parent or "")
        run = ToolRun(row, masked_arguments, known_secrets, masked_session_name, report.process, parent)
        if run.is_tool_call:
            run.requested_tool = self._claim_requested_tool(run)
            if not run.requested_tool:
                run.open_stream_ids = {exchange.id for exchange in self._context.open_exchanges if exchange.chunks}
            if run.open_stream_ids:
                self._unmatched_runs.append(run)
        self._open_runs[row.id] = run
        if len(self._open_runs) > _MAX_OPEN_RUNS:  # A run whose process has died never ends.
            self._open_runs.popitem(last=False)
        return run

    def end_run(
        self, run_id: str, duration_seconds: float, answer: bytes, reported_at: float = 0, store_answer: bool = True
    ) -> None:
        """Record the result of a run, unless `run_id` is unknown.

        `reported_at` is when this report arrived. If `store_answer` is False, only the span is written.
        """
        run = self._open_runs.get(run_id)
        if not run:
            return
        # The tool starts its timer only after the response to its first report, which can be slow under load.
        run.ended_at = max(reported_at, run.row.started_at + duration_seconds)
        masked_answer = self._masker.mask_json(answer, run.known_secrets)
        run.result = ReportedResult.from_answer(jsonio.loads(masked_answer.data), is_mcp=bool(run.row.server))
        run.duration_seconds = duration_seconds
        run.answer_secrets = masked_answer.contextual_secrets
        self._masker.secret_index.add_values(run.answer_secrets)
        if store_answer and self._stores_content:
            run.row.answer = pack(masked_answer.data)
            run.row.sealed = self._masker.seal_values(masked_answer.values)
            run.row.recipe = jsonio.dumps(masked_answer.restore_plan).decode() if masked_answer.restore_plan else None
        del self._open_runs[run_id]
        self._write_if_ready(run)

    def _collect_known_secrets(self, names: str) -> KnownSecrets:
        """Return the credentials of recent and open model calls, and the known secrets that occur in `names`."""
        requests = list(self._recent_requests.copy())  # The event loop may append meanwhile, and `copy` is atomic.
        requests += [(exchange.headers, exchange.query) for exchange in self._context.open_exchanges]
        api_key = ""
        placeholders: dict[bytes, str] = {}
        for headers, query in requests[-_MAX_RECENT_REQUESTS:]:
            request_secrets = self._masker.extract_credentials(headers, query).known_secrets
            api_key = request_secrets.api_key
            placeholders.update(request_secrets.credential_placeholders)
        return KnownSecrets(api_key, placeholders).learn_values(self._masker.secret_index.find_values(to_bytes(names)))

    def _mask_command(self, command: list[str], known_secrets: KnownSecrets) -> list[str]:
        """Mask `command` as a single line, because an option such as `--password` identifies the next word."""
        line = self._masker.mask_text(shlex.join(command), known_secrets)
        try:
            return shlex.split(line)
        except ValueError:  # Masking removed a quotation mark.
            return line.split()

    def _claim_requested_tool(self, run: ToolRun, call_id: str | None = None) -> RequestedTool | None:
        """Claim the requested tool call that best matches `run`. With `call_id`, consider only that call's reply."""
        # A nested run can only have been requested by a model call that its parent made.
        min_started_at = run.parent.row.started_at if run.parent else 0

        def is_eligible(requested_tool: RequestedTool) -> bool:
            return (
                run.session_name in (None, requested_tool.trace.session.name)
                and requested_tool.tool_span.started_at >= min_started_at
                and call_id in (None, requested_tool.tool_span.call_id)
            )

        return self._requested_tools.claim_match(run.row.name, run.tool_arguments, is_eligible)

    def _write_if_ready(self, run: ToolRun) -> None:
        """Buffer the rows of `run` if it has ended and is not waiting for an open stream."""
        if run.open_stream_ids or not run.result:
            return
        if run.is_tool_call:
            session, rows = self._build_span_rows(run, run.result)
        elif run.row.answer and (self._context.launched_session or run.session_name):
            session, rows = self._get_session(run), []
        else:
            return  # Do not create a session for an MCP handshake alone.
        run.row.session_id = session.id
        secrets = run.arguments.contextual_secrets | run.answer_secrets
        rows += self._context.secret_tracker.learn_values(session, secrets) if secrets else []
        session.updated_at = max(session.updated_at, run.ended_at)
        self._context.write_tool_rows(session, [*rows, run.row] if run.row.answer else rows)

    def _build_span_rows(self, run: ToolRun, result: ReportedResult) -> tuple[Session, list[Row]]:
        """Return the session of `run`, and the rows of its span, its events and its auxiliary trace, if any."""
        ended_at = run.ended_at
        span_row, trace = self._resolve_span(run)
        apply_measurement(span_row, result, ended_at - run.duration_seconds, run.duration_seconds)
        run.row.span_id = span_row.id
        session = trace.session
        rows: list[Row] = []
        if trace.auxiliary == AuxiliaryPurpose.TOOLS:
            trace.updated_at = max(trace.updated_at, ended_at)
            if result.exception == ReplayMiss.__name__:
                self._missed_trace_ids.add(trace.id)
            if trace.id in self._missed_trace_ids:
                trace.state = TraceState.FAILED
                trace.error = format_refusal_error(RefusalCode.REPLAY_MISS)
            rows.append(build_trace_row(trace))
        rows.append(span_row)
        rows += [
            EventRow(generate_id(), session.id, trace.id, span_row.id, ended_at, event.type, event.kind, event.message)
            for event in run.events
        ]
        return session, rows

    def _resolve_span(self, run: ToolRun) -> tuple[MeasuredSpanRow, Trace]:
        """Return the span row and the trace of `run`, which are cached because nested runs refer to them."""
        if requested_tool := run.requested_tool:
            # A nested run may have cached an unrequested span before this run was matched.
            if not run.span_and_trace or run.span_and_trace[0].id != requested_tool.tool_span.span_id:
                run.span_and_trace = build_requested_span_row(requested_tool), requested_tool.trace
        elif not run.span_and_trace:
            parent_row, trace = self._resolve_span(run.parent) if run.parent else (None, self._build_tools_trace(run))
            span_row = build_unrequested_span_row(run.row.name, run.tool_arguments, trace, parent_row)
            run.span_and_trace = span_row, trace
        return run.span_and_trace

    def _build_tools_trace(self, run: ToolRun) -> Trace:
        """Return the auxiliary trace that collects the unrequested tool calls of a session."""
        session = self._get_session(run)
        return Trace(
            id=self._masker.compute_digest(f"tools\n{session.id}".encode())[:16],
            session=session,
            started_at=run.row.started_at,
            updated_at=run.row.started_at,
            auxiliary=AuxiliaryPurpose.TOOLS,
            title="Tool calls that no model asked for",
            state=TraceState.COMPLETED,
        )

    def _get_session(self, run: ToolRun) -> Session:
        """Return the launched or named session, else one for the tool's process. Any other would be a guess."""
        client_id = None if run.session_name else f"tools-{self._masker.compute_digest(run.process_id.encode())[:16]}"
        return self._context.get_session(run.session_name, client_id, run.row.started_at)
