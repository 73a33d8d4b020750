"""Insertion of placeholders, and byte-exact restoration of the original data from a restore plan.

A restore plan is a stored format with one entry per masked value. Keys with a false value are omitted.

- `at`: the offset of the placeholder in the masked data, followed by the offset of each further piece
- `spellings`: the `EscapeStyle` of each level of escaping, innermost first
- `sizes`: the length of each piece in bytes, if the value was split across stream deltas
- `torn`: a boundary between pieces fell inside a character or an escape sequence
- `bare`: the pieces were not inside strings, so masking added quotes around them
- `number`: the value was a JSON number, so masking added quotes, escaped as necessary, around the placeholder
- `own`: the value was one of the request's credentials
- `cut`: the text ended after this many bytes of that credential
"""

import re
from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise
from typing import Any

from agenttrace.privacy.crypto import PLACEHOLDER_PATTERN, StoreKey, to_bytes, to_text
from agenttrace.privacy.escapes import CODECS_BY_NAME
from agenttrace.privacy.known_secrets import KnownSecrets
from agenttrace.privacy.mask_result import MaskResult, RestorePlan
from agenttrace.privacy.matches import WITHHELD_KIND, SecretMatch

_COMPLETE_CHARACTERS = re.compile(rb'(?![\x80-\xbf])(?:[^\\]|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])*+')


class RestoreError(Exception):
    """The original value of a placeholder is unavailable, or the data does not match its restore plan."""


def insert_placeholders(
    data: bytes,
    matches: list[SecretMatch],
    store_key: StoreKey,
    known_secrets: KnownSecrets,
    contextual_secrets: frozenset[bytes],
) -> MaskResult:
    """Replace the first piece of each match with its placeholder, and any further pieces with empty strings."""
    values: dict[str, str] = {}
    restore_plan: RestorePlan = []
    # Each edit is (start, end, replacement, the plan entry's offsets, the piece's index in those offsets).
    edits: list[tuple[int, int, bytes, list[int], int]] = []
    for match in matches:
        placeholder = store_key.build_placeholder(match.kind, match.value)
        entry = _build_plan_entry(data, match, known_secrets)
        if "own" not in entry:
            values[placeholder] = to_text(match.value)
        # Start each offset after the added quote, if there is one. The loop below adds the position of the piece.
        offsets = entry["at"] = [int(match.is_json_value)] * len(match.ranges)
        quote = _build_number_quote(entry)
        offsets[0] += len(quote)
        replacement = quote + placeholder.encode() + quote
        template = b'"%b"' if match.is_json_value else b"%b"
        for index, (start, end) in enumerate(match.ranges):
            edits.append((start, end, template % (b"" if index else replacement), offsets, index))
        restore_plan.append(entry)
    edits.sort(key=lambda edit: edit[0])
    shift = 0
    for start, end, replacement, offsets, index in edits:
        offsets[index] += start + shift
        shift += len(replacement) - (end - start)
    masked_data = apply_edits(data, (edit[:3] for edit in edits))
    return MaskResult(masked_data, values, restore_plan, contextual_secrets, len(matches))


def mask_entire_body(data: bytes, store_key: StoreKey, contextual_secrets: frozenset[bytes]) -> MaskResult:
    """Replace all of `data` with one placeholder that cannot be restored.

    The placeholder is wrapped in a JSON object, so that the result is valid wherever JSON is expected.
    """
    prefix = b'{"too_many_values_to_mask":"'
    masked_data = prefix + store_key.build_placeholder(WITHHELD_KIND, data).encode() + b'"}'
    return MaskResult(masked_data, {}, [{"at": [len(prefix)]}], contextual_secrets, 1)


def has_masked_credential(masked: MaskResult) -> bool:
    """Return whether one of the request's credentials was masked in `masked`."""
    return any("own" in entry for entry in masked.restore_plan or ())


def restore_values(
    data: bytes, restore_plan: RestorePlan | None, values: Mapping[str, str], known_secrets: KnownSecrets
) -> bytes:
    """Replace the placeholders in `data` with `values`, or raise `RestoreError`.

    `known_secrets` belongs to the request that is being answered, and supplies the masked credentials.
    """
    edits = []
    for entry in restore_plan or ():
        offset, *extra_offsets = entry["at"]
        placeholder = PLACEHOLDER_PATTERN.match(data, offset)
        if not placeholder:
            raise RestoreError(f"no placeholder at offset {offset}: the data was modified after it was masked")
        encoded = _resolve_value(placeholder[0].decode(), entry, values, known_secrets)
        # A different value that is not a number keeps the quotes.
        number_quote = _build_number_quote(entry) if encoded.isdigit() else b""
        for style in entry.get("spellings", ()):
            encoded = CODECS_BY_NAME[style["codec"]].encode(encoded, style)
        pieces = _split_value(encoded, entry)
        quote_length = int("bare" in entry)
        margin = quote_length + len(number_quote)
        edits.append((offset - margin, placeholder.end() + margin, pieces[0]))
        for extra_offset, piece in zip(extra_offsets, pieces[1:], strict=True):
            edits.append((extra_offset - quote_length, extra_offset + quote_length, piece))
    return apply_edits(data, sorted(edits, key=lambda edit: edit[:2]))


def apply_edits(data: bytes, edits: Iterable[tuple[int, int, bytes]]) -> bytes:
    """Return `data` with each `(start, end, replacement)` applied. `edits` must be sorted and disjoint."""
    parts: list[bytes] = []
    offset = 0
    for start, end, replacement in edits:
        parts += (data[offset:start], replacement)
        offset = end
    return b"".join([*parts, data[offset:]])


def _build_plan_entry(data: bytes, match: SecretMatch, known_secrets: KnownSecrets) -> dict[str, Any]:
    """Return the restore plan entry for `match`, without its `at` key."""
    pieces = [data[start:end] for start, end in match.ranges] if match.extra_ranges else []
    is_credential = known_secrets.is_request_credential(match.value)
    entry = {
        "spellings": match.escape_styles,
        "sizes": [len(piece) for piece in pieces],
        "torn": not all(map(_COMPLETE_CHARACTERS.fullmatch, pieces)),
        "bare": match.is_json_value,
        "number": match.is_json_number,
        "own": is_credential,
        "cut": is_credential and match.value not in known_secrets.credential_placeholders and len(match.value),
    }
    return {key: value for key, value in entry.items() if value}


def _build_number_quote(entry: dict[str, Any]) -> bytes:
    """Return the quote that encloses the placeholder of a JSON number, or b"" if the value is not a number."""
    if "number" not in entry:
        return b""
    quote = b'"'
    for style in entry.get("spellings", ()):
        quote = CODECS_BY_NAME[style["codec"]].encode(quote, {"codec": style["codec"]})
    return quote


def _resolve_value(
    placeholder: str, entry: dict[str, Any], values: Mapping[str, str], known_secrets: KnownSecrets
) -> bytes:
    # `values` takes precedence: if the request body contains the recorded API key, restore that key, even if the
    # request is authenticated with another.
    if placeholder in values:
        return to_bytes(values[placeholder])
    for credential, credential_placeholder in known_secrets.credential_placeholders.items():
        if credential_placeholder == placeholder:
            return credential
    if "own" in entry:
        return to_bytes(known_secrets.api_key)[: entry.get("cut")]
    raise RestoreError(f"the value of {placeholder} is neither in the request nor among the sealed values")


def _split_value(encoded: bytes, entry: dict[str, Any]) -> list[bytes]:
    """Split `encoded` into as many pieces as the recorded value had."""
    if not (sizes := entry.get("sizes")):
        return [encoded]
    pieces = [encoded[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
    if sum(sizes) == len(encoded) and ("torn" in entry or all(map(_COMPLETE_CHARACTERS.fullmatch, pieces))):
        return pieces
    # The value differs from the recorded one, so the recorded boundaries could fall inside an escape sequence.
    return [encoded] + [b""] * (len(sizes) - 1)
