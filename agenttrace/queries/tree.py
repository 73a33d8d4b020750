"""A session as a list in depth-first order: each trace, its steps, their tool calls, and the sub-agents of those."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec.structs import asdict

from agenttrace.enums import SpanStatus, SpanType
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import iter_all_pages, list_traces
from agenttrace.queries.results import (
    CallSummary,
    EventSummary,
    SpanSummary,
    TraceSummary,
    get_span_values,
    summarize_call,
    summarize_event,
)
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import SpanRow


class TraceNode(TraceSummary, kw_only=True):
    kind: Literal["trace"] = "trace"
    depth: int


class ModelNode(SpanSummary, kw_only=True):
    """A step. The steps of a trace have the same `depth`, and each comes after the step that it continues."""

    events: list[EventSummary]
    attempts: list[CallSummary]
    branch_of: int | None
    """The step that it continues, unless that is the step listed before it."""
    depth: int


class ToolNode(SpanSummary, kw_only=True):
    events: list[EventSummary]
    depth: int


type TreeNode = TraceNode | ModelNode | ToolNode


def load_session_tree(db: Database, session_id: str, trace_id: str | None = None) -> list[TreeNode]:
    """Return the nodes of a session in depth-first order. With `trace_id`, return only the subtree of that trace."""
    attempts: dict[str, list[CallSummary]] = defaultdict(list)
    for call_row in lookups.get_session_calls(db, session_id):
        attempts[call_row.span_id].append(summarize_call(call_row))
    events: dict[str | None, list[EventSummary]] = defaultdict(list)
    for event in lookups.get_session_events(db, session_id):
        events[event.span_id].append(summarize_event(event))

    def build_node(item: TraceSummary | SpanRow, depth: int, branch_of: int | None) -> TreeNode:
        if isinstance(item, TraceSummary):
            return TraceNode(**asdict(item), depth=depth)
        values, span_events = get_span_values(item), events.get(item.id, [])
        if item.kind == SpanType.TOOL:
            return ToolNode(*values, events=span_events, depth=depth)
        node = ModelNode(*values, events=span_events, attempts=attempts[item.id], branch_of=branch_of, depth=depth)
        if node.attempts:  # Unlike the stored status, the outcome reflects a proxy that was killed during the call.
            node.status = SpanStatus(node.attempts[-1].outcome)
        return node

    traces = iter_all_pages(list_traces, db, QueryFilters(session_id=session_id))
    tree = SessionTree(traces, lookups.get_session_spans(db, session_id))
    return [build_node(*entry) for entry in tree.walk(trace_id)]


type _WalkEntry = tuple[TraceSummary | SpanRow, int, int | None]


class SessionTree:
    """Computes the depth-first order of `traces` and `spans`, which must each be sorted oldest first."""

    def __init__(self, traces: Iterable[TraceSummary], spans: Iterable[SpanRow]) -> None:
        self._traces = list(traces)
        self._spans = {span.id: span for span in spans}
        self._child_traces: dict[str | None, list[TraceSummary]] = defaultdict(list)
        for trace in self._traces:
            self._child_traces[trace.parent_span_id].append(trace)
        self._child_spans: dict[tuple[str, SpanType], list[SpanRow]] = defaultdict(list)
        for span in self._spans.values():
            parent_id = span.parent_id if span.parent_id and span.parent_id in self._spans else span.trace_id
            self._child_spans[parent_id, span.kind].append(span)

    def walk(self, trace_id: str | None = None) -> Iterator[_WalkEntry]:
        """Yield each trace and span with its depth and its `ModelNode.branch_of`."""
        if trace_id:
            roots = [trace for trace in self._traces if trace.id == trace_id]
        else:
            roots = [trace for trace in self._traces if trace.parent_span_id not in self._spans]
        roots.sort(key=lambda trace: bool(trace.auxiliary))
        # An explicit stack, because sub-agents can nest deeper than the recursion limit.
        stack: list[_WalkEntry] = [(trace, 0, None) for trace in reversed(roots)]
        while stack:
            yield (entry := stack.pop())
            item, child_depth = entry[0], entry[1] + 1
            for trace in reversed(self._child_traces.get(item.id, ())):
                stack.append((trace, child_depth, None))
            for tool_span in reversed(self._child_spans.get((item.id, SpanType.TOOL), ())):
                stack.append((tool_span, child_depth, None))
            if isinstance(item, TraceSummary):
                stack += [(span, child_depth, branch_of) for span, branch_of in self._iter_steps(item.id)][::-1]

    def _iter_steps(self, trace_id: str) -> Iterator[tuple[SpanRow, int | None]]:
        stack = self._child_spans[trace_id, SpanType.MODEL][::-1]
        previous = None
        while stack:
            span = stack.pop()
            parent = self._spans.get(span.parent_id or "")
            yield span, parent.step if parent and parent is not previous else None
            stack += self._child_spans.get((span.id, SpanType.MODEL), [])[::-1]
            previous = span
