"""Finds a request's predecessor: the call whose history and reply the request contains.

If calls in different traces match equally well, the request has no predecessor.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from agenttrace.analysis.linking.index import MAX_LINK_CANDIDATES, CallIndex, LinkEntry, load_indexed_calls
from agenttrace.analysis.linking.keys import MAX_IDS, LinkKey, ReplySignature, compute_link_key, is_unique_id
from agenttrace.analysis.linking.legacy_links import find_by_legacy_links
from agenttrace.analysis.text_tool_calls import find_dropped_tool_call
from agenttrace.dialects.types import Message
from agenttrace.domain.blocks import Block
from agenttrace.domain.call import AnalyzedCall, ParsedCall
from agenttrace.enums import Decision, TraceState, TraceVerdict

_MAX_ASSISTANT_RUNS = 3
# A reply of this length is unlikely to recur by chance in another conversation.
_MIN_DISTINCTIVE_CHARACTERS = 80
_MIN_TRUNCATED_CHARACTERS = 16

type _MatchLevel = Literal["history", "outline", "key"]
"""The most specific field of a `LinkKey` that an index entry matched."""


def contains_reply(call: ParsedCall) -> bool:
    """Return whether the request contains or refers to an earlier reply."""
    options, history = call.request.options, call.request.history
    if options.previous_reply_id or options.conversation_id:
        return True
    for block in reversed(history):
        if block.role == "assistant":
            return True
    return find_dropped_tool_call(history) is not None


def find_predecessor(index: CallIndex, scope: str, call: ParsedCall) -> AnalyzedCall | None:
    """Return the call in `scope` that `call` continues, or None if there is no unambiguous match."""
    options, history = call.request.options, call.request.history
    if options.previous_reply_id:
        return _select_best(call, _find_by_reply_ids(index, scope, [options.previous_reply_id]))
    if options.conversation_id:
        entries = index.find_entries(compute_link_key(scope, "conversation", options.conversation_id), 0, 0)
        return index.get_call(entries[0].call_id) if entries else None
    if dropped_call := find_dropped_tool_call(history):
        resent = ReplySignature.from_messages([Message("assistant", tool_calls=(dropped_call.tool_call,))])
        if candidates := _find_by_signature(index, scope, resent, dropped_call.preceding_history):
            return _select_best(call, candidates)
    for start, end in _iter_reply_ranges(history):
        messages = [block.message for block in history[start:end] if block.message]
        candidates = _find_by_signature(index, scope, ReplySignature.from_messages(messages), history[:start])
        if not candidates:
            reply_ids = [message.reference for message in messages if message.reference]
            candidates = _find_by_reply_ids(index, scope, reply_ids[:MAX_IDS])
        if candidates:
            return _select_best(call, candidates)
    return None


def list_instruction_hashes(call: ParsedCall) -> list[bytes]:
    """Return the hashes of the system text and the tool definitions, which identify an agent."""
    blocks = (*call.request.fields.values(), *call.request.history)
    return [block.content_hash for block in blocks if block.role == "system"]


def _iter_reply_ranges(history: list[Block]) -> Iterator[tuple[int, int]]:
    """Yield the (start, end) ranges of `history` that may be a resent reply, latest first.

    Several runs of assistant entries are tried, because frameworks insert assistant messages of their own.
    """
    end = len(history)
    for _ in range(_MAX_ASSISTANT_RUNS):
        while end and history[end - 1].role != "assistant":
            end -= 1
        if not end:
            return
        start = end - 1
        while start and history[start - 1].role == "assistant":
            start -= 1
        # A run is either several consecutive replies or one reply in several entries, so try its suffixes first.
        yield from ((suffix_start, end) for suffix_start in range(end - 1, max(start, end - 4), -1))
        yield start, end
        end = start


def _find_by_reply_ids(index: CallIndex, scope: str, reply_ids: list[str]) -> list[AnalyzedCall]:
    """Return the calls for the first of the provider's `reply_ids` that is indexed."""
    for reply_id in reply_ids:
        if entries := index.find_entries(compute_link_key(scope, "id", reply_id), 0, 0):
            return load_indexed_calls(index, entries)
    return []


def _find_by_signature(
    index: CallIndex, scope: str, resent: ReplySignature, preceding_blocks: list[Block]
) -> list[AnalyzedCall]:
    """Return the calls whose reply matches `resent`, for the first link and match level that has any."""
    links = resent.build_links(scope, preceding_blocks)
    for link, tool_call_id in zip(links, [*resent.tool_call_ids, None], strict=True):
        for level, entries in _iter_entries_by_level(index, link):
            matches = [
                candidate
                for candidate in load_indexed_calls(index, entries)
                if _is_match(candidate, resent, preceding_blocks, level, tool_call_id)
            ]
            if matches:
                return matches
    return find_by_legacy_links(index, scope, resent, preceding_blocks)


def _iter_entries_by_level(index: CallIndex, link: LinkKey) -> Iterator[tuple[_MatchLevel, list[LinkEntry]]]:
    """Yield the entries for `link`, most specific level first. Skip a less specific level that has too many entries."""
    key_entries = index.find_entries(link.key)
    if len(key_entries) < MAX_LINK_CANDIDATES:
        yield "history", [entry for entry in key_entries if entry.history_hash == link.history_hash]
        yield "outline", [entry for entry in key_entries if entry.outline_hash == link.outline_hash]
        yield "key", key_entries
        return
    yield "history", index.find_entries(*link)
    outline_entries = index.find_entries(link.key, link.outline_hash)
    if len(outline_entries) < MAX_LINK_CANDIDATES:
        yield "outline", outline_entries


def _is_match(
    candidate: AnalyzedCall,
    resent: ReplySignature,
    preceding_blocks: list[Block],
    level: _MatchLevel,
    tool_call_id: str | None,
) -> bool:
    """Return whether `resent` is the reply of `candidate`.

    `tool_call_id` is the id by which `candidate` was found, or None if it was found by the reply's content.
    """
    if level == "history" and (tool_call_id or not resent.tool_call_ids):
        return True
    original = ReplySignature.from_messages([candidate.result.reply.message])
    original_text, resent_text = original.canonical_text, resent.canonical_text
    if tool_call_id:
        if is_unique_id(tool_call_id):
            return True
        if not _share_tool_name(original, resent):
            return False
        return level == "outline" or (
            original_text == resent_text and _is_subsequence(preceding_blocks, candidate.history)
        )
    original_ids, resent_ids = original.tool_call_ids, resent.tool_call_ids
    if original.tool_calls and original_ids and resent_ids and set(original_ids).isdisjoint(resent_ids):
        # Different ids in the provider's format indicate a different reply with equal content. Ids in another format
        # indicate that the client replaced them.
        is_replaced = _get_id_format(original_ids[0]) != _get_id_format(resent_ids[0])
        return is_replaced and level != "key" and not candidate.is_continued
    # A client may truncate a reply at a stop sequence, or append a tool's result to it.
    if not original_text or not (resent_text.startswith(original_text) or original_text.startswith(resent_text)):
        return level == "history"
    if level != "key":
        return True
    is_distinctive = min(len(original_text), len(resent_text)) >= _MIN_DISTINCTIVE_CHARACTERS
    if not any(block.outline_hash for block in preceding_blocks):
        return is_distinctive
    return _is_trimmed_history(preceding_blocks, candidate.history) or (
        is_distinctive and _share_user_message(preceding_blocks, candidate.history)
    )


def _share_tool_name(original: ReplySignature, resent: ReplySignature) -> bool:
    """Return whether `resent` calls a tool that `original` calls or, if it is plain text, mentions one."""
    if names := {tool_call.name for tool_call in resent.tool_calls}:
        return any(tool_call.name in names for tool_call in original.tool_calls)
    return any(tool_call.name in resent.text for tool_call in original.tool_calls)


def _get_id_format(tool_call_id: str) -> tuple[str, int]:
    """Return the prefix and the length of `tool_call_id`."""
    return tool_call_id.partition("_")[0] if "_" in tool_call_id else "", len(tool_call_id)


def _is_trimmed_history(blocks: Sequence[Block], history: Sequence[Block]) -> bool:
    """Return whether `blocks` is `history` with only messages before the last one dropped or truncated."""
    block_hashes = [block.outline_hash for block in blocks if block.outline_hash]
    history_hashes = [block.outline_hash for block in history if block.outline_hash]
    return block_hashes[-1:] == history_hashes[-1:] and _is_subsequence(blocks, history)


def _is_subsequence(blocks: Sequence[Block], history: Sequence[Block]) -> bool:
    """Return whether `blocks` is `history` with any messages dropped or truncated, and is not empty."""
    outline = [block for block in blocks if block.outline_hash]
    remaining = (block for block in history if block.outline_hash)
    return bool(outline) and all(
        any(block.outline_hash == original.outline_hash or _is_truncation(block, original) for original in remaining)
        for block in outline
    )


def _is_truncation(block: Block, original: Block) -> bool:
    """Return whether `block` is a truncated copy of `original`."""
    if block.role != original.role or not (block.message and original.message):
        return False
    text, original_text = block.message.text, original.message.text
    if not _MIN_TRUNCATED_CHARACTERS <= len(text) <= len(original_text) // 2:
        return False
    # Only the first half is compared, because the client may have appended a truncation marker.
    return original_text.startswith(text[: len(text) // 2])


def _share_user_message(blocks: Sequence[Block], history: Sequence[Block]) -> bool:
    """Return whether the first or last user message of either sequence contains that of the other.

    Clients wrap the current question in retrieved text and later resend it without, or they prepend a summary.
    """
    history_texts = _get_outer_user_texts(history)
    return any(text in other or other in text for text in _get_outer_user_texts(blocks) for other in history_texts)


def _get_outer_user_texts(blocks: Sequence[Block]) -> list[str]:
    texts = [block.message.text.strip() for block in blocks if block.message and block.role == "user"]
    return [text for text in texts[:1] + texts[-1:] if text]


def _is_other_client(call: ParsedCall, candidate: AnalyzedCall) -> bool:
    """Return whether `call` has the reply of `candidate` only because an application reuses it for several clients."""
    trace = candidate.trace
    if call.identity.thread_id:
        return False
    if not candidate.is_continued and candidate.result.decision == Decision.CALL_TOOLS:
        return False  # The first request with the tools' results belongs to the agent that ran them.
    if call.user and trace.end_user:
        return call.user != trace.end_user
    latest_key = trace.latest_key_fingerprint or candidate.key_fingerprint
    if not candidate.is_continued or call.key_fingerprint == latest_key:
        return False
    # A conversation may change its key between calls or after a failure, but a second branch with another key is
    # another client's.
    has_failed = trace.state in (TraceState.FAILED, TraceState.INCOMPLETE)
    return not has_failed or trace.verdict in (TraceVerdict.BUDGET_EXCEEDED, TraceVerdict.LOOP_DETECTED)


def _select_best(call: ParsedCall, candidates: list[AnalyzedCall]) -> AnalyzedCall | None:
    """Return the latest of the candidates most similar to `call`, or None if those are in different traces."""
    candidates = [candidate for candidate in candidates if not _is_other_client(call, candidate)]
    if len(candidates) < 2:
        return candidates[0] if candidates else None

    def score_candidate(candidate: AnalyzedCall) -> tuple[bool, ...]:
        return (
            candidate.key_fingerprint == call.key_fingerprint,
            candidate.user == call.user,
            candidate.identity.agent == call.identity.agent,
            candidate.request.dialect is call.request.dialect,
            list_instruction_hashes(candidate) == list_instruction_hashes(call),
            candidate.request.options.model == call.request.options.model,
            not candidate.is_continued,
        )

    scores = list(map(score_candidate, candidates))
    best_score = max(scores)
    best_candidates = [candidate for candidate, score in zip(candidates, scores, strict=True) if score == best_score]
    if len({candidate.trace.id for candidate in best_candidates}) > 1:
        return None
    return max(best_candidates, key=lambda candidate: candidate.started_at)
