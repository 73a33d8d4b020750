"""Loads one branch of a recorded conversation as self-contained requests that need no server-side state."""

from dataclasses import dataclass
from itertools import chain

from agenttrace.dialects.editor import ConversationEditor
from agenttrace.dialects.json_values import JsonObject
from agenttrace.domain.blocks import OPTIONS_FIELD, Block, parse_block
from agenttrace.domain.call import AnalyzedCall
from agenttrace.enums import Operation
from agenttrace.errors import AgentTraceError
from agenttrace.queries.conversations import Conversation, ConversationStep, SessionConversations, StepOutput
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.utils import jsonio
from agenttrace.utils.sequences import count_common_prefix

_MIN_PROMPT_SIMILARITY = 0.6
"""The Jaccard similarity of words above which two system prompts count as one template with different values."""


@dataclass(eq=False)
class RecordedStep:
    """A recorded step, with everything that is needed to send its request again."""

    step: ConversationStep
    call: AnalyzedCall
    editor: ConversationEditor
    upstream_url: str
    """Empty unless the call was sent by this store's own proxy."""
    path: str
    """Includes the query."""
    headers: dict[str, str]
    request_fields: JsonObject
    """The request body without its history."""
    history: list[Block]
    system_prompt: str

    @property
    def output(self) -> StepOutput:
        return self.step.output

    def is_same_agent(self, other: RecordedStep) -> bool:
        words = set(self.system_prompt.split())
        other_words = set(other.system_prompt.split())
        is_similar = len(words & other_words) >= _MIN_PROMPT_SIMILARITY * len(words | other_words)
        return self.call.agent == other.call.agent and is_similar


def select_recorded_steps(
    db: Database, conversations: SessionConversations, start_step: int | None, overridden_step: int | None
) -> tuple[list[RecordedStep], int]:
    """Return the branch to fork and the index of the first step to run.

    That is `start_step` if it is given, otherwise the step after `overridden_step`, otherwise the first step of the
    main conversation.
    """
    step_number = overridden_step if start_step is None else start_step
    if step_number is None:
        conversation = find_main_conversation(conversations)
        return load_recorded_steps(db, conversation, conversation.steps[0]), 0
    if not (match := conversations.find_step(step_number)):
        raise AgentTraceError(f"No conversation has a step {step_number}. See `agenttrace show` for the step numbers.")
    recorded_steps = load_recorded_steps(db, *match)
    step_index = next(index for index, recorded_step in enumerate(recorded_steps) if recorded_step.step is match[1])
    return recorded_steps, min(step_index + (start_step is None), len(recorded_steps) - 1)


def find_main_conversation(conversations: SessionConversations) -> Conversation:
    """Return the forkable top-level conversation with the most steps."""
    forkable = [conversation for conversation in conversations.roots if is_forkable(conversation)]
    if not forkable:
        session_id = conversations.session.id[:8]
        raise AgentTraceError(f"Session {session_id} has no conversation with stored content, so it cannot be forked.")
    return max(forkable, key=lambda conversation: len(conversation.steps))


def is_forkable(conversation: Conversation) -> bool:
    call = conversation.steps[0].call if conversation.steps else None
    return bool(call and call.request.dialect.operation == Operation.CHAT and call.request.dialect.editor)


def load_recorded_steps(db: Database, conversation: Conversation, through_step: ConversationStep) -> list[RecordedStep]:
    """Return the ancestors of `through_step`, that step, and the branch that follows it, in order."""
    steps_by_span_id: dict[str | None, ConversationStep] = {step.span.id: step for step in conversation.steps}
    branch = conversation.get_branch_from(through_step)[::-1]
    while branch[-1].span.parent_id in steps_by_span_id:
        branch.append(steps_by_span_id[branch[-1].span.parent_id])
    loader = _RecordedStepLoader(db)
    return [loader.load_step(step) for step in reversed(branch)]


class _RecordedStepLoader:
    """Loads the steps of one branch, in order. Each step may depend on the earlier ones."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._recorded_steps: list[RecordedStep] = []
        self._reply_entries: list[list[JsonObject]] = []
        self._sent_history: list[Block] = []
        self._resolved_history = self._sent_history
        """The latest history that was sent as a list, with each reference replaced by the entry that it refers to."""

    def load_step(self, step: ConversationStep) -> RecordedStep:
        call = step.call
        stored = call and lookups.load_payload(self._db, call.id)
        if not (call and stored):
            raise AgentTraceError(f"The content of step {step.number} is not stored, so it cannot be forked.")
        request = call.request
        editor = request.dialect.editor
        if editor is None or request.dialect.operation != Operation.CHAT:
            raise AgentTraceError(f"Step {step.number} is not a chat call. Choose another step with --from.")
        previous_step = self._recorded_steps[-1] if self._recorded_steps else None
        if request.options.previous_reply_id and not previous_step:
            raise AgentTraceError(
                f"Step {step.number} continues a reply that is stored at the provider and is not in the recording, "
                "so its context cannot be rebuilt. Record the conversation from its start."
            )
        history = self._resolve_sent_history(call, editor)
        uses_server_history = request.options.previous_reply_id or request.options.conversation_id
        continued_step = previous_step if uses_server_history else None
        if continued_step:
            reply_blocks = _parse_entry_blocks(call, self._load_previous_replies()[-1])
            history = [*continued_step.history, *reply_blocks, *history]
        body = {name: jsonio.loads(block.data) for name, block in request.fields.items()}
        body = body.pop(OPTIONS_FIELD, {}) | body
        recorded_path = f"{request.path}?{request.query}".removesuffix("?")
        previous_requests = [continued_step.request_fields] if continued_step else []
        path, request_fields = editor.build_standalone_request(recorded_path, body, [], previous_requests)
        if path == recorded_path:
            # Keep the streaming options, because some models and endpoints support only streaming.
            request_fields |= {name: body[name] for name in editor.streaming_options if name in body}
        system_prompt = _find_system_prompt(call) or (continued_step.system_prompt if continued_step else "")
        url = stored[0].upstream_url
        headers = dict(stored[0].request_headers)
        recorded_step = RecordedStep(step, call, editor, url, path, headers, request_fields, history, system_prompt)
        self._recorded_steps.append(recorded_step)
        return recorded_step

    def _resolve_sent_history(self, call: AnalyzedCall, editor: ConversationEditor) -> list[Block]:
        """Return the history that the client sent in `call`, with references to earlier replies resolved."""
        request = call.request
        if request.is_bare_history:
            return _parse_entry_blocks(call, editor.get_history(request.build_body()))
        shared_count = count_common_prefix(self._sent_history, request.history)
        new_blocks = request.history[shared_count:]
        indexes = [index for index, block in enumerate(new_blocks) if block.message and block.message.reference]
        if indexes:
            previous_entries = list(chain.from_iterable(self._load_previous_replies()))
            references = [jsonio.loads(new_blocks[index].data) for index in indexes]
            entries = editor.resolve_references(references, previous_entries)
            for index, block in zip(indexes, _parse_entry_blocks(call, entries), strict=True):
                new_blocks[index] = block
        if not indexes and self._resolved_history is self._sent_history:
            self._resolved_history = request.history  # No references so far, so the list can be shared.
        else:
            self._resolved_history = self._resolved_history[:shared_count] + new_blocks
        self._sent_history = request.history
        return self._resolved_history

    def _load_previous_replies(self) -> list[list[JsonObject]]:
        """Return the wire-format entries of each earlier step's reply, loading those that are not cached."""
        for recorded_step in self._recorded_steps[len(self._reply_entries) :]:
            stored = lookups.load_payload(self._db, recorded_step.call.id)
            body = lookups.load_response_body(self._db, stored and stored[1])
            self._reply_entries.append(recorded_step.editor.build_reply_entries(body))
        return self._reply_entries


def _parse_entry_blocks(call: AnalyzedCall, entries: list[JsonObject]) -> list[Block]:
    dialect = call.request.dialect
    return [parse_block(dialect, dialect.history_field or "", jsonio.dumps(entry), is_entry=True) for entry in entries]


def _find_system_prompt(call: AnalyzedCall) -> str:
    leading_blocks = (*call.request.fields.values(), *call.request.history[:2])
    messages = [block.message for block in leading_blocks if block.message and block.role == "system"]
    return next((message.text for message in messages if message.text), "")
