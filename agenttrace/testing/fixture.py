"""The object that the `agenttrace` fixture provides. Its attribute names are documented API."""

import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from agenttrace.dialects.types import ToolCall
from agenttrace.enums import CallOutcome
from agenttrace.privacy import KnownSecrets, Masker
from agenttrace.proxy.engine import ProxyEngine
from agenttrace.queries.conversations import ConversationStep, compute_tool_call_signature, load_conversations
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import list_sessions
from agenttrace.recording.recorder import RecorderStoppedError
from agenttrace.storage import lookups
from agenttrace.storage.rows import CallRow, SessionRow
from agenttrace.storage.tables.secret_locators import LocatorLoader
from agenttrace.utils import jsonio

_OPEN_EXCHANGE_TIMEOUT_SECONDS = 3
"""How long to wait for open exchanges. A client returns at a stream's last event, just before the exchange ends."""


@dataclass(frozen=True)
class CalledTool:
    name: str
    arguments: Any
    """Masked values are placeholders. None if no model requested the tool call."""
    status: str
    step: int


class AgentRun:
    """Each property queries the calls that the test has made so far."""

    def __init__(self, engine: ProxyEngine, cassette: Path, recording: bool) -> None:
        self.cassette = cassette
        self.recording = recording
        self._engine = engine

    @property
    def tool_calls(self) -> list[CalledTool]:
        """The tool calls in the order that `agenttrace show` prints them, which is the same on every run."""
        return [tool for step in self._load_steps() for tool in _list_called_tools(step)]

    @property
    def tools_called(self) -> list[str]:
        return [tool.name for tool in self.tool_calls]

    def called(self, name: str, /, **arguments: Any) -> bool:
        """Return True if the tool `name` was called with at least `arguments`. Pass unmasked values."""
        masker = Masker(self._engine.store.key, self._engine.settings.privacy)
        tool_calls = self.tool_calls
        with closing(self._engine.store.connect()) as db:
            LocatorLoader(masker.secret_index).load_recent(db)

        def compute_signature(tool_name: str, values: dict[str, Any]) -> object:
            # Both sides are masked, because a call may have been stored before a secret in it was identified.
            masked_values = jsonio.loads(masker.mask_json(jsonio.dumps(values), KnownSecrets()).data)
            return compute_tool_call_signature(ToolCall(tool_name, arguments=masked_values))

        expected_signature = compute_signature(name, arguments)
        for tool in tool_calls:
            actual_arguments = tool.arguments if isinstance(tool.arguments, dict) else {}
            compared_arguments = {key: actual_arguments[key] for key in arguments if key in actual_arguments}
            if compute_signature(tool.name, compared_arguments) == expected_signature:
                return True
        return False

    @property
    def findings(self) -> list[str]:
        """The distinct finding kinds, sorted."""
        self.wait_until_recorded()
        with closing(self._engine.store.connect()) as db:
            sessions = list_sessions(db, QueryFilters(session_id=self._engine.session_id))
        return sorted({finding["kind"] for session in sessions for finding in session.findings})

    @property
    def calls(self) -> int:
        return len(self._load_call_rows())

    @property
    def tokens(self) -> int:
        return sum((row.input_tokens or 0) + (row.output_tokens or 0) for row in self._load_call_rows())

    @property
    def cost_usd(self) -> float:
        """The total cost, as recorded. Reading it fails the test if any call has no price."""
        __tracebackhide__ = True
        rows = self._load_call_rows()
        if unpriced_models := sorted({row.model or row.path for row in rows if row.cost_usd is None}):
            pytest.fail(f"The cost is unknown: {unpriced_models} had no price. Add it under `prices` and record again.")
        return sum(row.cost_usd or 0 for row in rows)

    def wait_until_recorded(self) -> None:
        """Block until all calls that the test has made are in the store."""
        recorder = self._engine.recorder
        deadline = time.monotonic() + _OPEN_EXCHANGE_TIMEOUT_SECONDS
        with suppress(RecorderStoppedError):
            recorder.wait_until_flushed()
            while recorder.get_health().open_count and time.monotonic() < deadline:
                time.sleep(0.01)
                recorder.wait_until_flushed()

    def _load_call_rows(self) -> list[CallRow]:
        """Return the rows of the ended calls. For a replayed call, return the row of the recorded one."""
        self.wait_until_recorded()
        with closing(self._engine.store.connect()) as db:
            return [
                lookups.get_row_by_id(db, CallRow, row.replayed_from or "") or row
                for row in lookups.get_session_calls(db, self._engine.session_id or "")
                if row.outcome != CallOutcome.PENDING
            ]

    def _load_steps(self) -> list[ConversationStep]:
        self.wait_until_recorded()
        with closing(self._engine.store.connect()) as db:
            session_row = lookups.get_row_by_id(db, SessionRow, self._engine.session_id or "")
            return load_conversations(db, (session_row, None)).steps if session_row else []


def _list_called_tools(step: ConversationStep) -> list[CalledTool]:
    requested_tools = step.call.result.requested_tools if step.call else ()
    arguments_by_span_id = {tool_span.span_id: tool_span.tool_call.arguments for tool_span in requested_tools}
    return [
        CalledTool(span.name, arguments_by_span_id.get(span.id), span.status, step.number) for span in step.tool_spans
    ]
