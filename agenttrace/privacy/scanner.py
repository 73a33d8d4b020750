"""Recursive search of a body for secrets.

The scanner descends through JSON documents, strings and escapes to plain text, applies the rules there, and converts
the offsets of the matches back to the original bytes.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, batched, pairwise

from agenttrace.privacy.escapes import JSON_CODEC, EscapeCodec
from agenttrace.privacy.known_secrets import KnownSecrets
from agenttrace.privacy.matches import (
    MAX_SECRET_MATCHES,
    WITHHELD_KIND,
    ByteRange,
    SecretMatch,
    TooManyMatchesError,
    exclude_overlapping_matches,
    shift_matches,
)
from agenttrace.privacy.rules.api_keys import is_api_key
from agenttrace.privacy.rules.heuristics import is_secret_value
from agenttrace.privacy.rules.layouts.json_labels import iter_labelled_values
from agenttrace.privacy.rules.names import classify_field_name
from agenttrace.privacy.rules.rule_set import MAX_JSON_NESTING_DEPTH, RuleSet
from agenttrace.privacy.syntax.json_documents import (
    JSON_MEMBER_PATTERN,
    JSON_STRING_CONTENT,
    is_opaque_field,
    iter_json_ranges,
)
from agenttrace.privacy.syntax.stream_deltas import DeltaChannel, group_deltas, join_deltas_fast
from agenttrace.utils.runtime import yield_gil_if_large

_JSON_SCALAR = re.compile(rb'"%b"?|([\w.+-]++)' % JSON_STRING_CONTENT)
_MAX_PREFILTERED_MEMBER_BYTES = 2000  # For a longer member, the prefilter costs more time than it saves.
_MEMBER_BATCH_SIZE = 256  # The number of consecutive members that share one run of the prefilter.


class SecretScanner:
    """Scans one message or body.

    Each `scan_` method returns matches with offsets into the bytes that it received. `depth` counts the levels of
    escaping already decoded. After `MAX_SECRET_MATCHES` matches, a text is withheld from its next match to its end. If
    the body's own strings still yield twice that many matches, the scan raises `TooManyMatchesError`.
    """

    def __init__(self, rules: RuleSet, known_secrets: KnownSecrets) -> None:
        self._rules = rules
        self._known_secrets = known_secrets
        self._all_matches: list[SecretMatch] = []

    def scan_json(self, data: bytes) -> list[SecretMatch]:
        """Scan a single JSON value."""
        documents = [(0, len(data))]
        channels = group_deltas(data, documents, is_streamed=False) if b"ogprobs" in data else []
        return self._scan_documents(data, documents, channels)

    def scan_stream(self, data: bytes) -> list[SecretMatch]:
        """Scan text that contains any number of JSON documents, which may be the events of a stream."""
        if not self._rules.may_contain_secrets(data, self._known_secrets):
            # The prefilter cannot detect a secret that is split across deltas.
            texts = join_deltas_fast(data)
            if texts is not None and not any(self.scan_text(JSON_CODEC.decode(text), 1) for text in texts):
                return []
        documents = list(iter_json_ranges(data))
        channels = group_deltas(data, documents, is_streamed=True)
        return self._scan_documents(data, documents, channels) + self._scan_gaps(data, documents)

    def scan_text(self, text: bytes, depth: int = 0) -> list[SecretMatch]:
        """Scan unescaped text, which may contain JSON documents."""
        documents = list(iter_json_ranges(text)) if depth < MAX_JSON_NESTING_DEPTH else []
        if not documents:
            return self._scan_plain_text(text)
        if not self._rules.may_contain_secrets(text, self._known_secrets):
            return []
        previous_count = len(self._all_matches)
        try:
            matches = [match for document in documents for match in self._scan_members(text, document, set(), depth)]
            return sorted(matches + self._scan_gaps(text, documents), key=lambda match: match.start)
        except TooManyMatchesError:
            del self._all_matches[previous_count:]
            return self._track_matches(self._rules.withhold_remainder(text, [], 0, self._known_secrets))

    def scan_for_credentials(self, data: bytes) -> list[SecretMatch]:
        """Match only the request's credentials. Use this for data that must otherwise remain unchanged."""
        return self._track_matches(self._rules.finalize_matches(data, [], self._known_secrets))

    def scan_field_value(self, name: bytes, text: bytes, depth: int = 0) -> list[SecretMatch]:
        """Scan `text`, the unescaped value of the field `name`."""
        if is_opaque_field(name, text) and not is_api_key(text):
            return self.scan_for_credentials(text)
        name_kind = classify_field_name(name)
        if name_kind and is_secret_value(name_kind, text) and not text.startswith(b'{"'):
            matches = self._rules.finalize_matches(text, [SecretMatch(0, len(text))], self._known_secrets)
            return self._track_matches(matches) or self.scan_text(text, depth)
        if name.lower().endswith((b"authorization", b"cookie")):
            # The rules for these values expect the syntax of an HTTP header.
            prefix = name + b": "
            matches = [match for match in self.scan_text(prefix + text, depth) if match.start >= len(prefix)]
            return shift_matches(matches, -len(prefix))
        return self.scan_text(text, depth)

    def scan_escaped(self, codec: EscapeCodec, name: bytes, raw: bytes, depth: int = 0) -> list[SecretMatch]:
        """Scan `raw`, the escaped value of the field `name`, and record each match's escape style."""
        yield_gil_if_large(raw)
        matches = self.scan_field_value(name, codec.decode(raw), depth + 1)
        offsets = codec.iter_raw_offsets(raw, [offset for match in matches for offset in (match.start, match.end)])
        for match in matches:
            match.start = next(offsets)
            match.end = next(offsets)
            if match.kind == WITHHELD_KIND:
                # Keep the text as it is escaped, because detecting the style of megabytes takes seconds.
                match.value = raw[match.start : match.end]
            else:
                match.escape_styles.append(codec.detect_style(raw[match.start : match.end]))
        return matches

    def _track_matches(self, matches: list[SecretMatch]) -> list[SecretMatch]:
        """Count `matches` against the limit and return them."""
        self._all_matches += matches
        if len(self._all_matches) > 2 * MAX_SECRET_MATCHES:
            raise TooManyMatchesError(self._all_matches)
        return matches

    def _scan_plain_text(self, text: bytes) -> list[SecretMatch]:
        max_count = max(0, MAX_SECRET_MATCHES - len(self._all_matches))
        return self._track_matches(self._rules.find_matches(text, self._known_secrets, max_count))

    def _scan_gaps(self, text: bytes, documents: list[ByteRange]) -> list[SecretMatch]:
        """Scan the plain text before, between and after `documents`."""
        boundaries = [0, *(boundary for document in documents for boundary in document), len(text)]
        matches = []
        for start, end in batched(boundaries, 2, strict=True):
            matches += shift_matches(self._scan_plain_text(text[start:end]), start)
        return matches

    def _scan_members(
        self, data: bytes, document: ByteRange, scanned_offsets: set[int], depth: int
    ) -> Iterator[SecretMatch]:
        """Scan the keys and values of `document`, except those that start at one of `scanned_offsets`."""
        for name, start, end, is_number in iter_labelled_values(data, *document):
            if start not in scanned_offsets:
                scanned_offsets.add(start)
                raw = data[start:end]
                matches = self._scan_number(name, raw) if is_number else self.scan_escaped(JSON_CODEC, name, raw, depth)
                yield from shift_matches(matches, start)
        if numbers := self._known_secrets.learned_numbers:
            for token in _JSON_SCALAR.finditer(data, *document):
                if token[1] in numbers and token.start() not in scanned_offsets:
                    yield from shift_matches(self._scan_number(b"", token[1]), token.start())
        for member in self._iter_candidate_members(data, document):
            name, raw = member.groups()
            # The prefilter has matched `data`, so it probably matches a member that makes up most of it.
            is_long = len(member[0]) > min(_MAX_PREFILTERED_MEMBER_BYTES, len(data) // 2)
            if is_long or self._rules.may_contain_secrets(member[0], self._known_secrets):
                if member.start(1) not in scanned_offsets:
                    yield from shift_matches(self.scan_escaped(JSON_CODEC, b"", name, depth), member.start(1))
                if raw and member.start(2) not in scanned_offsets:
                    matches = self.scan_escaped(JSON_CODEC, JSON_CODEC.decode(name), raw, depth)
                    yield from shift_matches(matches, member.start(2))

    def _scan_number(self, name: bytes, number: bytes) -> list[SecretMatch]:
        if not (number in self._known_secrets.learned_numbers or self._rules.is_secret_number(name, number)):
            return []
        kind = self._rules.classify_secret(number)
        return self._track_matches([SecretMatch(0, len(number), kind, number, is_json_number=True)])

    def _iter_candidate_members(self, data: bytes, document: ByteRange) -> Iterator[re.Match[bytes]]:
        """Yield the members of `document`, skipping each full batch that the prefilter rules out."""
        for batch in batched(JSON_MEMBER_PATTERN.finditer(data, *document), _MEMBER_BATCH_SIZE, strict=False):
            if len(batch) < _MEMBER_BATCH_SIZE or self._rules.may_contain_secrets(
                data[batch[0].start() : batch[-1].end()], self._known_secrets
            ):
                yield from batch

    def _scan_documents(
        self, data: bytes, documents: list[ByteRange], channels: list[DeltaChannel]
    ) -> list[SecretMatch]:
        """Scan the concatenated text of each channel, and then the remaining strings of `documents`."""
        matches: list[SecretMatch] = []
        scanned_offsets: set[int] = set()
        # Only SSE is certainly a stream. JSON Lines and JSON arrays may also be independent records.
        is_sse = data.startswith(b"data:") or b"\ndata:" in data
        for channel in channels:
            matches += self._scan_channel(data, channel, is_sse)
            scanned_offsets.update(start for start, _ in channel.ranges)
        for start, end in documents:
            if len(documents) == 1 or self._rules.may_contain_secrets(data[start:end], self._known_secrets):
                matches += self._scan_members(data, (start, end), scanned_offsets, 0)
        return matches

    def _scan_channel(self, data: bytes, channel: DeltaChannel, is_sse: bool) -> list[SecretMatch]:
        """Scan the pieces of `channel` as one string, and also separately if they may be independent records."""
        joined = b"".join([data[start:end] for start, end in channel.ranges])
        offsets = list(accumulate((end - start for start, end in channel.ranges), initial=0))
        matches = self.scan_escaped(JSON_CODEC, b"", joined)
        if not (is_sse or channel.is_token_list):
            boundary_matches = list(self._scan_piece_boundaries(joined, offsets))
            matches += exclude_overlapping_matches(boundary_matches, [(match.start, match.end) for match in matches])
        _map_matches_to_pieces(matches, channel, offsets)
        return matches

    def _scan_piece_boundaries(self, joined: bytes, offsets: list[int]) -> Iterator[SecretMatch]:
        """Yield the matches at either end of a piece that concatenation has made part of a longer word."""
        for start, end in pairwise(offsets):
            if self._rules.may_contain_secrets(joined[start:end], self._known_secrets):
                for match in shift_matches(self.scan_escaped(JSON_CODEC, b"", joined[start:end]), start):
                    adjoins_previous = match.start == start and joined[start - 1 : start].isalnum()
                    if adjoins_previous or (match.end == end and joined[end : end + 1].isalnum()):
                        yield match


def _map_matches_to_pieces(matches: list[SecretMatch], channel: DeltaChannel, offsets: list[int]) -> None:
    """Convert `matches`, in place, from offsets into the concatenated text to ranges of the original data.

    `offsets` has the start of each piece in the concatenated text.
    """
    for match in matches:
        ranges: list[ByteRange] = []
        for index in range(bisect_right(offsets, match.start) - 1, bisect_right(offsets, match.end - 1)):
            start, end = channel.ranges[index]
            shift = start - offsets[index]
            ranges.append((max(start, match.start + shift), min(end, match.end + shift)))
        (match.start, match.end), *match.extra_ranges = ranges
