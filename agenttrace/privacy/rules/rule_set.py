"""The built-in and user-defined rules combined: a single-pass prefilter, and the search of plain text."""

import re
from collections.abc import Iterator
from itertools import batched, chain, islice, starmap
from typing import Any

import re2

from agenttrace.privacy.crypto import PLACEHOLDER_PATTERN
from agenttrace.privacy.escapes import JSON_CODEC
from agenttrace.privacy.known_secrets import KnownSecrets
from agenttrace.privacy.logprobs import OLLAMA_CONTEXT_FIELD
from agenttrace.privacy.matches import (
    GENERIC_SECRET_KIND,
    MAX_SECRET_MATCHES,
    WITHHELD_KIND,
    SecretMatch,
    TooManyMatchesError,
    blank_matches,
    exclude_overlapping_matches,
    merge_overlapping_matches,
    split_around_credentials,
)
from agenttrace.privacy.rules.ansi import ANSI_PREFILTER_PATTERN, StrippedText, has_ansi_codes, strip_ansi_codes
from agenttrace.privacy.rules.api_keys import API_KEY_RULES
from agenttrace.privacy.rules.base import QUOTE, WHITESPACE, LayoutRule, SecretRule
from agenttrace.privacy.rules.base64_text import build_base64_rule
from agenttrace.privacy.rules.heuristics import SSN_PATTERN, is_secret_value
from agenttrace.privacy.rules.layouts.assignments import ASSIGNMENT_RULES
from agenttrace.privacy.rules.layouts.calls import CALL_RULES
from agenttrace.privacy.rules.layouts.captions import CAPTION_RULES
from agenttrace.privacy.rules.layouts.commands import COMMAND_RULES
from agenttrace.privacy.rules.layouts.proximity import PROXIMITY_RULES
from agenttrace.privacy.rules.layouts.records import RECORD_RULES
from agenttrace.privacy.rules.layouts.tables import TABLE_RULES
from agenttrace.privacy.rules.names import SPECIFIC_NAME, classify_field_name
from agenttrace.privacy.rules.pii import PII_RULES, is_card_number
from agenttrace.privacy.rules.prefilter import Prefilter
from agenttrace.privacy.rules.protocols import PROTOCOL_RULES
from agenttrace.settings.privacy import PrivacySettings

MAX_JSON_NESTING_DEPTH = 8
"""The number of levels of JSON inside JSON strings that are decoded."""
_MAX_RESCANS = 4

# Prefilter patterns allow for the escapes that JSON requires. Optional escapes can encode any character, so text that
# contains one must be decoded and prefiltered again. So must text with ANSI codes, which can occur anywhere.
_OPTIONAL_ESCAPE = ANSI_PREFILTER_PATTERN + r"|\\/|\\u00(?:0[9aAdD]|[2-7][0-9a-fA-F])"
_JSON_HEADER_ROW = rf"({SPECIFIC_NAME}){QUOTE}{WHITESPACE}*\]{WHITESPACE}*,"
_LOGPROBS_FIELD = r'"logprobs"\s*:\s*(?:\{|\[\s*\{)|"chosenCandidates"'
_REGEX_ANCHOR = re.compile(r"(?<!\[)\^|\\\[\^|\$|\\[Az]")


class RuleSet:
    def __init__(self, settings: PrivacySettings) -> None:
        # Format rules come first: they recognize a value without any context.
        format_rules = [*API_KEY_RULES, *(rule for rule in PII_RULES if rule.kind not in settings.unmasked)]
        self._rules: list[SecretRule | LayoutRule] = [
            *format_rules,
            *(*ASSIGNMENT_RULES, *PROTOCOL_RULES, *COMMAND_RULES, *CALL_RULES, *RECORD_RULES, *TABLE_RULES),
            *(*CAPTION_RULES, *PROXIMITY_RULES),
            build_base64_rule(self._contains_credential),
        ]
        self._is_card_masked = "card" not in settings.unmasked
        self._format_rule_count = len(format_rules)
        rule_patterns = [rule.prefilter_pattern or rule.pattern for rule in self._rules]
        rule_patterns += [_JSON_HEADER_ROW, _LOGPROBS_FIELD, OLLAMA_CONTEXT_FIELD, _OPTIONAL_ESCAPE]
        self._run_prefilter = Prefilter(rule_patterns).select_patterns
        self._optional_escape_only = [len(rule_patterns) - 1]
        """The prefilter's result if `_OPTIONAL_ESCAPE` is the only pattern that matches."""
        self._custom_patterns = {kind: re2.compile(pattern) for kind, pattern in settings.patterns.items()}
        self._has_anchored_pattern = any(map(_REGEX_ANCHOR.search, settings.patterns.values()))

    def may_contain_secrets(self, data: bytes, known_secrets: KnownSecrets) -> bool:
        """Return False only if `data` contains nothing to mask, at any level of JSON escaping."""
        pattern_indexes = self._run_prefilter(data, len(self._rules))
        if not (pattern_indexes or self._custom_patterns):
            return known_secrets.may_occur_in(data)
        for _ in range(MAX_JSON_NESTING_DEPTH):
            if (
                (pattern_indexes and pattern_indexes != self._optional_escape_only)
                or known_secrets.may_occur_in(data)
                or self._may_match_custom_pattern(data)
            ):
                return True
            if not (pattern_indexes or self._custom_patterns):
                return False
            if (decoded := strip_ansi_codes(JSON_CODEC.decode(data))) == data:
                return False
            data = decoded
            pattern_indexes = self._run_prefilter(data)
        return True

    def find_matches(self, text: bytes, known_secrets: KnownSecrets, max_count: int) -> list[SecretMatch]:
        """Return the sorted, disjoint matches in unstructured, unescaped `text`.

        After `max_count` matches, the rest of `text` is withheld.
        """
        matches = self._find_matches_once(text, known_secrets, max_count)
        # A placeholder creates word boundaries, which can expose a value that was adjacent to the masked one.
        for _ in range(_MAX_RESCANS if matches else 0):
            rescanned = self._find_matches_once(blank_matches(text, matches), known_secrets, max_count)
            new_matches = exclude_overlapping_matches(rescanned, [(match.start, match.end) for match in matches])
            if not new_matches:
                break
            matches = self.finalize_matches(text, matches + new_matches, known_secrets)
        return matches

    def finalize_matches(
        self, text: bytes, candidates: list[SecretMatch], known_secrets: KnownSecrets
    ) -> list[SecretMatch]:
        """Add the request's credentials to `candidates`, resolve overlaps, and set each match's value and kind.

        Candidates that overlap an existing placeholder are dropped, which makes masking idempotent.
        """
        if candidates and b"[redacted:" in text:
            placeholder_ranges = [placeholder.span() for placeholder in PLACEHOLDER_PATTERN.finditer(text)]
            candidates = exclude_overlapping_matches(candidates, placeholder_ranges)
        matches = merge_overlapping_matches(candidates)
        credential_ranges = known_secrets.iter_credential_ranges(text)
        if credential_matches := list(islice(starmap(SecretMatch, credential_ranges), 2 * MAX_SECRET_MATCHES)):
            if len(credential_matches) == 2 * MAX_SECRET_MATCHES:
                raise TooManyMatchesError([])
            matches = split_around_credentials(merge_overlapping_matches(credential_matches), matches)
        for match in matches:
            match.value = text[match.start : match.end]
            if match.kind == GENERIC_SECRET_KIND:
                match.kind = self.classify_secret(match.value)
        return matches

    def withhold_remainder(
        self, text: bytes, matches: list[SecretMatch], offset: int, known_secrets: KnownSecrets
    ) -> list[SecretMatch]:
        """Return those of the sorted `matches` that precede `offset`, and one match for the rest of `text`."""
        preceding = [match for match in matches if match.start < offset]
        start = max(offset, preceding[-1].end) if preceding else offset
        # `finalize_matches` drops a match that overlaps a placeholder, so match only the text between placeholders.
        placeholder_offsets = [bound for match in PLACEHOLDER_PATTERN.finditer(text, start) for bound in match.span()]
        gaps = batched([start, *placeholder_offsets, len(text)], 2, strict=True)
        withheld = [SecretMatch(start, end, WITHHELD_KIND) for start, end in gaps if start < end]
        return self.finalize_matches(text, preceding + withheld, known_secrets)

    def is_secret_number(self, name: bytes, number: bytes) -> bool:
        """Return whether the JSON number `number`, the value of the field `name`, must be masked."""
        name_kind = classify_field_name(name)
        return bool(name_kind and is_secret_value(name_kind, number)) or (
            self._is_card_masked and is_card_number(name, number)
        )

    def classify_secret(self, value: bytes) -> str:
        """Return the kind of `value`. It depends only on the value, so a secret has one placeholder in all contexts."""
        if b"-" in value and SSN_PATTERN.fullmatch(value):
            return "ssn"
        candidates = chain.from_iterable(self._iter_searches(value, self._format_rule_count))
        return next((match.kind for match in candidates if match.end - match.start == len(value)), GENERIC_SECRET_KIND)

    def _find_matches_once(self, text: bytes, known_secrets: KnownSecrets, max_count: int) -> list[SecretMatch]:
        stripped = StrippedText(text) if has_ansi_codes(text) else None
        searches = list(self._iter_searches(stripped.text if stripped else text, len(self._rules)))
        if stripped:
            # A code can also be the only boundary of a value, so the format rules search the original text too.
            searches = [map(stripped.map_match, search) for search in searches]
            searches += self._iter_searches(text, self._format_rule_count)
        if known_secrets.may_occur_in(text):
            learned_ranges = sorted(islice(known_secrets.iter_learned_ranges(text), 2 * MAX_SECRET_MATCHES))
            if len(learned_ranges) == 2 * MAX_SECRET_MATCHES:
                return self.withhold_remainder(text, [], 0, known_secrets)
            searches.append(starmap(SecretMatch, learned_ranges))
        elif not searches:
            return []
        # Each search runs from left to right, so the first `max_count` matches are among the first of each search.
        candidates: list[SecretMatch] = []
        scanned_length = len(text)
        for search in searches:
            candidates += islice(search, max_count)
            if excess := next(search, None):
                scanned_length = min(scanned_length, excess.start)
        matches = self.finalize_matches(text, candidates, known_secrets)
        if len(matches) > max_count:
            scanned_length = min(scanned_length, matches[max_count].start)
        if scanned_length < len(text):
            return self.withhold_remainder(text, matches, scanned_length, known_secrets)
        return matches

    def _contains_credential(self, text: bytes) -> bool:
        """Return whether `text` contains a secret other than personal data."""
        candidates = chain.from_iterable(self._iter_searches(text, len(self._rules)))
        return any(match.kind not in ("email", "phone") for match in candidates)

    def _may_match_custom_pattern(self, data: bytes) -> bool:
        # `^` and `$` refer to the ends of each JSON string, so an anchored pattern cannot be tested against `data`.
        return self._has_anchored_pattern or any(pattern.search(data) for pattern in self._custom_patterns.values())

    def _iter_searches(self, text: bytes, rule_count: int) -> Iterator[Iterator[SecretMatch]]:
        """Yield a lazy search for each custom pattern, and for each of the first `rule_count` rules that may match."""
        for kind, pattern in self._custom_patterns.items():
            yield _iter_custom_matches(kind, pattern, text)
        for index in self._run_prefilter(text):
            if index < rule_count:
                yield starmap(SecretMatch, self._rules[index].iter_matches(text))


def _iter_custom_matches(kind: str, pattern: Any, text: bytes) -> Iterator[SecretMatch]:
    for match in pattern.finditer(text):
        start, end = match.span(pattern.groupindex.get("value", 0))
        if start < end:
            yield SecretMatch(start, end, kind)
