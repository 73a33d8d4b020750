"""A session as the steps of its agents, without retries and auxiliary calls. `diff` and `fork` work on this form."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from agenttrace.dialects.types import ToolCall
from agenttrace.domain.call import AnalyzedCall
from agenttrace.enums import AuxiliaryPurpose, CallOutcome, Decision, SpanStatus
from agenttrace.queries.call_loader import CallLoader
from agenttrace.queries.reported_tools import ReportedToolCall
from agenttrace.queries.results import CallSummary
from agenttrace.queries.tree import ModelNode, ToolNode, TraceNode, load_session_tree
from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import SessionRow, TraceRow
from agenttrace.storage.tables.tool_runs import get_session_tool_runs
from agenttrace.utils import jsonio

type ResolvedRef = tuple[SessionRow, TraceRow | None]
type ToolCallSignature = tuple[str, bytes]


def compute_tool_call_signature(tool_call: ToolCall) -> ToolCallSignature:
    """Return a value that is equal for tool calls with the same name and arguments, regardless of their ids."""
    return tool_call.name, jsonio.dumps_canonical(_normalize_numbers(tool_call.arguments or {}))


def _normalize_numbers(value: Any) -> Any:
    """Convert integral floats to integers, because JavaScript clients resend 1.0 as 1."""
    if isinstance(value, dict):
        return {key: _normalize_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_normalize_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def get_client_tool_calls(call: AnalyzedCall) -> list[ToolCall]:
    """Return the tool calls in the reply of `call`, except those that the provider ran."""
    return [tool_call for tool_call in call.result.reply.message.tool_calls if not tool_call.by_provider]


@dataclass(frozen=True)
class StepOutput:
    """The decision of a step. It ignores text that accompanies tool calls, and the order of parallel tool calls."""

    tool_calls: tuple[ToolCallSignature, ...]
    answer: str
    is_failed: bool = False
    is_final: bool = field(default=False, compare=False)
    """Whether it is a final answer, which may have the form of a tool call."""

    @property
    def tool_names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.tool_calls)

    @classmethod
    def from_call(cls, call: AnalyzedCall) -> Self:
        if call.result.outcome != CallOutcome.OK:
            return cls((), "", is_failed=True)
        tool_calls = tuple(sorted(map(compute_tool_call_signature, get_client_tool_calls(call))))
        answer = "" if tool_calls else call.result.reply.message.text.strip()
        return cls(tool_calls, answer, is_final=call.result.decision == Decision.ANSWER)


@dataclass(eq=False)
class ConversationStep:
    """A model call, or a tool call that no model requested."""

    span: ModelNode | ToolNode
    call: AnalyzedCall | None
    """The last attempt, or None if its content is not stored."""
    reported_run: ReportedToolCall | None = None
    """Set for a tool call that no model requested. Its arguments are the step's input, and its result the answer."""
    tool_spans: list[ToolNode] = field(default_factory=list)
    children: list[Conversation] = field(default_factory=list)

    @property
    def number(self) -> int:
        return self.span.step

    @cached_property
    def output(self) -> StepOutput:
        if self.call:
            return StepOutput.from_call(self.call)
        if self.reported_run:
            return StepOutput((compute_tool_call_signature(self.reported_run.call),), self.reported_run.result)
        tool_calls = tuple(sorted((span.name, jsonio.dumps(span.summary)) for span in self.tool_spans))
        return StepOutput(tool_calls, "" if tool_calls else self.span.summary, self.span.status != SpanStatus.OK)

    @property
    def attempts(self) -> list[CallSummary]:
        return self.span.attempts if isinstance(self.span, ModelNode) else []


@dataclass(eq=False)
class Conversation:
    trace: TraceNode
    steps: list[ConversationStep] = field(default_factory=list)

    def get_branch_from(self, first_step: ConversationStep) -> list[ConversationStep]:
        """Return `first_step` and the steps that continue it, following the branch that has the latest step."""
        descendants: dict[str | None, ConversationStep] = {first_step.span.id: first_step}
        for step in self.steps:
            if step.span.parent_id in descendants:
                descendants[step.span.id] = step
        branch = [max(descendants.values(), key=lambda step: step.number)]
        while branch[-1] is not first_step:
            branch.append(descendants[branch[-1].span.parent_id])
        return branch[::-1]


@dataclass
class SessionConversations:
    session: SessionRow
    roots: list[Conversation]
    conversations: list[Conversation]
    """All conversations, including those of sub-agents."""
    steps: list[ConversationStep]
    """All steps, in tree order."""

    def find_step(self, step_number: int | None) -> tuple[Conversation, ConversationStep] | None:
        """Return the first step with `step_number` and its conversation, or None if there is none."""
        for conversation in self.conversations:
            for step in conversation.steps:
                if step.number == step_number:
                    return conversation, step
        return None


def load_conversations(db: Database, resolved_ref: ResolvedRef) -> SessionConversations:
    session, trace = resolved_ref
    calls = {call.id: call for call in CallLoader(db).load_session_calls(session.id)}
    tool_runs = {row.span_id: row for row in get_session_tool_runs(db, session.id)}
    result = SessionConversations(session, [], [], [])
    conversations: dict[str, Conversation] = {}
    steps_by_span_id: dict[str | None, ConversationStep] = {}
    for node in load_session_tree(db, session.id, trace.id if trace else None):
        if isinstance(node, TraceNode):
            if node.auxiliary in (None, AuxiliaryPurpose.TOOLS) or (trace and node.id == trace.id):
                conversation = conversations[node.id] = Conversation(node)
                parent = steps_by_span_id.get(node.parent_span_id)
                (parent.children if parent else result.roots).append(conversation)
        elif node.trace_id in conversations:
            step = steps_by_span_id.get(node.parent_id) if isinstance(node, ToolNode) else None
            if step is None:
                call = calls.get(node.attempts[-1].id) if isinstance(node, ModelNode) and node.attempts else None
                tool_run = tool_runs.get(node.id)
                step = ConversationStep(node, call, ReportedToolCall.from_row(tool_run) if tool_run else None)
                conversations[node.trace_id].steps.append(step)
                result.steps.append(step)
            # Skip a tool that ran inside another tool: a replay does not run it, and the model did not request it.
            if isinstance(node, ToolNode) and (node.position is not None or node.parent_id not in steps_by_span_id):
                step.tool_spans.append(node)
            steps_by_span_id[node.id] = step
    result.conversations = list(conversations.values())
    return result
