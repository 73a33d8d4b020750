"""Reads the tool calls that instrumented tools and MCP servers reported."""

from typing import NamedTuple, Self

from agenttrace.analysis.tool_reports import ReportedResult
from agenttrace.dialects.types import ToolCall
from agenttrace.storage.packing import unpack
from agenttrace.storage.tables.tool_runs import ToolRunRow
from agenttrace.utils import jsonio


class ReportedToolCall(NamedTuple):
    call: ToolCall
    result: str

    @classmethod
    def from_row(cls, row: ToolRunRow) -> Self:
        result = ReportedResult.from_answer(jsonio.loads(unpack(row.answer)), is_mcp=bool(row.server))
        return cls(ToolCall(row.name, None, jsonio.loads(unpack(row.arguments))), result.text)
