"""Pairs the conversations and steps of two sessions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agenttrace.queries.conversations import Conversation, ConversationStep
from agenttrace.utils.sequences import align_sequences


@dataclass(slots=True)
class StepPair:
    a: ConversationStep | None
    b: ConversationStep | None
    depth: int
    input_steps: tuple[ConversationStep, ConversationStep] | None
    """The steps whose inputs are compared. If one side lacks this step, its next step is used."""


def iter_step_pairs(a: Sequence[Conversation], b: Sequence[Conversation]) -> Iterator[StepPair]:
    """Yield the aligned steps of `a`, `b` and their sub-agents in depth-first order."""
    # An explicit stack, because sub-agents can nest deeper than the recursion limit.
    stack = [_align_steps(a, b, 0)]
    while stack:
        if (pair := next(stack[-1], None)) is None:
            stack.pop()
            continue
        yield pair
        stack.append(_align_steps(pair.a.children if pair.a else [], pair.b.children if pair.b else [], pair.depth + 1))


def _align_steps(a: Sequence[Conversation], b: Sequence[Conversation], depth: int) -> Iterator[StepPair]:
    for steps_a, steps_b in _match_conversations(a, b):
        aligned = align_sequences(steps_a, steps_b, lambda step: step.output, lambda step: step.output.tool_names)
        index_a = index_b = 0
        for step_a, step_b in aligned:
            both_have_steps = index_a < len(steps_a) and index_b < len(steps_b)
            yield StepPair(step_a, step_b, depth, (steps_a[index_a], steps_b[index_b]) if both_have_steps else None)
            index_a += bool(step_a)
            index_b += bool(step_b)


def _match_conversations(
    a: Sequence[Conversation], b: Sequence[Conversation]
) -> Iterator[tuple[list[ConversationStep], list[ConversationStep]]]:
    """Pair conversations by title, then by agent and then by position, because parallel ones start in any order."""
    matches: dict[Conversation, Conversation] = {}
    unmatched = list(b)
    for use_title, use_agent in ((True, True), (True, False), (False, True), (False, False)):
        candidates_by_key: dict[tuple[str | None, str | None], list[Conversation]] = {}
        for conversation in reversed(unmatched):
            candidates_by_key.setdefault(_build_key(conversation, use_title, use_agent), []).append(conversation)
        for conversation in a:
            candidates = candidates_by_key.get(_build_key(conversation, use_title, use_agent))
            if candidates and conversation not in matches:
                matches[conversation] = candidates.pop()
        matched = set(matches.values())
        unmatched = [conversation for conversation in unmatched if conversation not in matched]
    for conversation in a:
        yield conversation.steps, matches[conversation].steps if conversation in matches else []
    for conversation in unmatched:
        yield [], conversation.steps


def _build_key(conversation: Conversation, use_title: bool, use_agent: bool) -> tuple[str | None, str | None]:
    return conversation.trace.title if use_title else None, conversation.trace.agent if use_agent else None
