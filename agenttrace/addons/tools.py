"""The addon that records the tool runs reported by `@agenttrace.tool` and `agenttrace mcp`, and replays them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from agenttrace.addons.base import Addon
from agenttrace.analysis.conversation import compute_tool_span_id
from agenttrace.domain.call import AnalyzedCall, Event
from agenttrace.domain.exchange import HttpExchange
from agenttrace.enums import EventType, RefusalCode
from agenttrace.recording.context import RecorderContext
from agenttrace.recording.listener import Listener, ReplayNote, RunSummary
from agenttrace.recording.recorder import Recorder
from agenttrace.recording.tool_runs import ToolRun, ToolRunRecorder, ToolRunReport
from agenttrace.replay.source import ReplaySource
from agenttrace.settings import Settings
from agenttrace.utils import jsonio
from agenttrace.utils.clock import get_timestamp
from agenttrace.utils.formatting import format_count, make_excerpt
lazy from agenttrace.addons.replay import ReplayAddon
lazy from agenttrace.replay.report import FORKED_EVENT_KIND, MISS_EVENT_KIND
lazy from agenttrace.replay.responder import UnreplayableError
lazy from agenttrace.replay.tool_responder import ToolReplayResponder

logger = logging.getLogger(__name__)

_MISS_RESULT = jsonio.dumps({"raised": {"type": "ReplayMiss", "message": "It was not run."}})


@dataclass(slots=True)
class ToolDirective:
    """How a tool must proceed. At most one field is set; if none is, the tool runs without being recorded."""

    run_id: str | None = None
    """Run the tool, and report its result under this id."""
    result: bytes = b""
    """Return this recorded result instead of running the tool."""
    miss_message: str | None = None
    """Fail with this message instead of running the tool."""


class ToolsAddon(Addon, Listener):
    refusal_code = RefusalCode.REPLAY_MISS

    def __init__(
        self,
        recorder: Recorder,
        context: RecorderContext,
        settings: Settings,
        source: ReplaySource | None,
        replay_addon: ReplayAddon | None,
    ) -> None:
        self.call_count = 0
        """The number of tool calls that have been reported."""
        self._recorder = recorder
        self._replay_addon = replay_addon
        self._goes_live_on_miss = settings.replay.on_miss == "live"
        self._run_recorder = ToolRunRecorder(context, settings.content != "metadata")
        self._responder: ToolReplayResponder | None = None
        if source and replay_addon:
            self._responder = ToolReplayResponder(source, context.masker, replay_addon.placeholder_values)
        self._recorded_call_ids: dict[str, str] = {}
        """Maps the id of each replayed model call to the id of the recorded call."""
        self._replayed_count = 0
        self._forked_at_step: int | None = None
        self._misses: list[ReplayNote] = []

    async def handle_request(self, exchange: HttpExchange) -> None:
        return None

    def on_exchange_ended(self, exchange: HttpExchange) -> None:
        self._run_recorder.on_exchange_ended(exchange)
        if exchange.replayed_from:
            self._recorded_call_ids[exchange.id] = exchange.replayed_from

    def on_call_recorded(self, call: AnalyzedCall, events: Sequence[Event]) -> None:
        self._run_recorder.on_call_recorded(call)

    def finalize_summary(self, summary: RunSummary) -> None:
        summary.failed = summary.failed or bool(self._misses)
        if summary.replay:
            summary.replay.misses += self._misses
            summary.replay.forked_at = summary.replay.forked_at or self._forked_at_step
        if self._responder and (self._replayed_count or self._misses or self._responder.unused_count):
            summary.messages.append(
                f"Answered {format_count(self._replayed_count, 'tool call')} from the recording: "
                f"{len(self._misses):,} missed, {self._responder.unused_count:,} recorded but unused."
            )

    async def begin_run(self, report: ToolRunReport, arguments: bytes, session_name: str | None) -> ToolDirective:
        """Register a tool run that is about to start, and return how the tool must proceed."""
        started_at = get_timestamp()

        def register_run(context: RecorderContext) -> ToolDirective:
            run = self._run_recorder.begin_run(report, arguments, session_name, started_at)
            return self._build_directive(context, run)

        return await self._recorder.submit(register_run)

    async def end_run(self, run_id: str, duration_seconds: float, result: bytes) -> None:
        ended_at = get_timestamp()
        await self._recorder.submit(lambda _: self._run_recorder.end_run(run_id, duration_seconds, result, ended_at))

    async def report_client_miss(self, reason: str) -> None:
        """Count a miss that only the tool's process could detect."""
        await self._recorder.submit(lambda context: self._report_miss(context, reason, 0))

    def _report_miss(self, context: RecorderContext, reason: str, step: int) -> str:
        """Count and report a miss, and return the masked `reason`."""
        reason = context.masker.mask_text(reason)
        self._misses.append(ReplayNote(step, "", None, reason))
        context.report_tool_miss(reason)
        return reason

    def _build_directive(self, context: RecorderContext, run: ToolRun) -> ToolDirective:
        self.call_count += run.is_tool_call
        if not (self._responder and self._replay_addon) or self._replay_addon.mode.is_live:
            return ToolDirective(run.row.id)
        try:
            result = self._responder.replay_result(run, self._compute_recorded_span_id(run))
        except UnreplayableError as error:
            return self._handle_miss(context, run, self._replay_addon, str(error))
        self._replayed_count += run.is_tool_call
        self._run_recorder.end_run(run.row.id, 0, result)
        return ToolDirective(result=result)

    def _handle_miss(
        self, context: RecorderContext, run: ToolRun, replay_addon: ReplayAddon, reason: str
    ) -> ToolDirective:
        if not run.is_tool_call:
            return ToolDirective(run.row.id)  # Other MCP requests have no side effects, so the server may handle them.
        name = make_excerpt(run.row.name)
        requested_tool = run.requested_tool
        if self._goes_live_on_miss:
            replay_addon.go_live()
            if session := requested_tool.trace.session if requested_tool else context.launched_session:
                self._forked_at_step = session.forked_at = session.steps + 1
            message = f"Switched to live calls at the first miss, for the tool `{name}`: {reason}"
            run.events.append(Event(EventType.REPLAY, FORKED_EVENT_KIND, message))
            logger.warning(message)
            return ToolDirective(run.row.id)
        step = requested_tool.tool_span.step if requested_tool else 0
        message = f"The tool `{name}` was not run, because this is a replay and {reason}"
        masked_message = self._report_miss(context, message, step)
        run.events.append(Event(EventType.REPLAY, MISS_EVENT_KIND, masked_message))
        self._run_recorder.end_run(run.row.id, 0, _MISS_RESULT, store_answer=False)
        return ToolDirective(miss_message=masked_message)

    def _compute_recorded_span_id(self, run: ToolRun) -> str | None:
        """Return the id of the corresponding recorded tool span, or None if no replayed reply requested `run`."""
        if not run.requested_tool:
            return None
        tool_span = run.requested_tool.tool_span
        recorded_call_id = self._recorded_call_ids.get(tool_span.call_id)
        return compute_tool_span_id(recorded_call_id, tool_span.position) if recorded_call_id else None
