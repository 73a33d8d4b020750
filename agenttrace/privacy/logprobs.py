"""Masking of logprobs and token ids, which repeat a text as fragments, bytes and numbers that no rule can match.

If the text contains a masked value, all token fields are masked together as a single value. With one placeholder per
token, equal tokens would have equal tags, and the unmasked text of the reply would reveal which token a tag represents.
"""

import re
from functools import cache
from typing import Any

from agenttrace.privacy.mask_result import MaskResult
from agenttrace.privacy.matches import ByteRange, SecretMatch, exclude_overlapping_matches, merge_overlapping_matches
from agenttrace.privacy.patterns import compile_bytes
from agenttrace.privacy.syntax.json_documents import JSON_STRING_CONTENT

_TOKENS_KIND = "tokens"

# Patterns for the start of a field's value.
_NON_EMPTY_CONTAINER = r"[\[{]\s*[^\s\]}]"
_ID_ARRAY = r"\[[\s\[]*[0-9]"
_TOKEN_OBJECTS = r'[\s\[]*\{\s*"id"\s*:\s*[0-9]+\s*,\s*"(?:text|piece)"'


def _build_field_pattern(name_pattern: str, value_prefix_pattern: str) -> str:
    return rf'"(?:{name_pattern})"\s*:\s*(?:{value_prefix_pattern})'


OLLAMA_CONTEXT_FIELD = _build_field_pattern("context", r"\[(?:\s*[0-9]+\s*,){8}")
"""Ollama's token ids for the conversation so far, which a client resends without the corresponding text."""
PROMPT_TOKEN_FIELDS = "|".join(
    [
        _build_field_pattern(r"context|tokens|(?:prompt|input)_(?:token_)?ids", _ID_ARRAY),
        _build_field_pattern(r"(?:prompt|input)_\w*logprobs|token_strs", _NON_EMPTY_CONTAINER),
        _build_field_pattern("prefill|tokens", _TOKEN_OBJECTS),
    ]
)
"""The response fields that can contain the tokens of the prompt."""
ALL_TOKEN_FIELDS = "|".join(
    [
        PROMPT_TOKEN_FIELDS,
        _build_field_pattern(r"\w*[lL]ogprobs\w*|completion_probabilities", _NON_EMPTY_CONTAINER),
        _build_field_pattern(r"\w*(?:token_|[tT]oken)[iI]ds|output_ids", _ID_ARRAY),
        _build_field_pattern("token|top_tokens", _TOKEN_OBJECTS),
        _build_field_pattern("token_id|tokenId", "[0-9]"),
    ]
)

_FIELD_NAME = re.compile(rb'"\w+"\s*:\s*')
_INTEGER = re.compile(rb"[0-9]+")
_NEXT_BRACKET = re.compile(rb'(?:[^\[\]{}"]++|"%b"?)*+([\[\]{}])' % JSON_STRING_CONTENT)


def has_token_fields(data: bytes, field_pattern: str) -> bool:
    return bool(_compile_field_pattern(field_pattern).search(data))


def add_token_match(data: bytes, matches: list[SecretMatch], field_pattern: str) -> list[SecretMatch]:
    """Return `matches` plus a single match for the values of all fields that match `field_pattern`, if there are any.

    Matches that overlap those values are merged into the new match.
    """
    if not (ranges := _find_value_ranges(data, field_pattern)):
        return matches
    disjoint_matches = []
    token_pieces = [SecretMatch(*span) for span in ranges]
    for match in matches:
        pieces = [SecretMatch(*span) for span in match.ranges]
        if len(pieces) == len(exclude_overlapping_matches(pieces, ranges)):
            disjoint_matches.append(match)
        else:
            token_pieces += pieces
    ranges = [(piece.start, piece.end) for piece in merge_overlapping_matches(token_pieces)]
    value = b"".join([data[start:end] for start, end in ranges])
    token_match = SecretMatch(*ranges[0], _TOKENS_KIND, value, extra_ranges=ranges[1:], is_json_value=True)
    return [*disjoint_matches, token_match]


def discard_token_values(masked: MaskResult) -> None:
    """Remove the original tokens from `masked.values`.

    Call this if the tokens may encode a request credential, which must never be stored, even in sealed form.
    """
    for placeholder in [key for key in masked.values if key.startswith(f"[redacted:{_TOKENS_KIND}:")]:
        del masked.values[placeholder]


@cache
def _compile_field_pattern(field_pattern: str) -> Any:
    return compile_bytes(field_pattern.encode())


def _find_value_ranges(data: bytes, field_pattern: str) -> list[ByteRange]:
    """Return the range of each matching field's value, skipping fields that are nested in another such value."""
    ranges = []
    end = 0
    for field in _compile_field_pattern(field_pattern).finditer(data):
        if field.start() >= end and (name := _FIELD_NAME.match(data, field.start())):
            end = _find_value_end(data, name.end())
            ranges.append((name.end(), end))
    return ranges


def _find_value_end(data: bytes, offset: int) -> int:
    """Return the end of the integer, array or object at `offset`, or `len(data)` if it is truncated."""
    if integer := _INTEGER.match(data, offset):
        return integer.end()
    depth = 0
    while bracket := _NEXT_BRACKET.match(data, offset):
        offset = bracket.end()
        depth += 1 if bracket[1] in b"[{" else -1
        if not depth:
            return offset
    return len(data)
