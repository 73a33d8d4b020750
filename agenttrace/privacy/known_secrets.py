"""Literal values to mask throughout a call: its credentials, and the secrets detected earlier."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

import re2
from xxhash import xxh3_64_intdigest

from agenttrace.privacy.crypto import to_bytes
from agenttrace.privacy.mask_result import MaskResult
from agenttrace.privacy.matches import ByteRange
from agenttrace.privacy.patterns import ESCAPE_SEQUENCE, compile_bytes

MIN_CREDENTIAL_LENGTH = 16  # Shorter API keys, such as `ollama` and `EMPTY`, also occur as ordinary words.
_MAX_LEARNED_VALUES = 1000
_MAX_UNCOMPILED_VALUES = 8  # Up to this count, one substring search per value is faster than compiling a pattern.
_MIN_EMBEDDED_VALUE_LENGTH = 12  # A shorter value inside a longer word is assumed to be a coincidence.
_NEVER_ESCAPED = re.compile(rb"[ !#-\[\]-~]+")
_TRAILING_ESCAPE = re.compile(rf"(?:{ESCAPE_SEQUENCE})\Z".encode())


@dataclass(frozen=True, repr=False)
class KnownSecrets:
    """An immutable set of values that are masked wherever they occur in a call."""

    api_key: str = ""
    """The request's API key, regardless of its length."""
    credential_placeholders: Mapping[bytes, str] = field(default_factory=dict)
    """Maps each request credential of at least `MIN_CREDENTIAL_LENGTH` characters to its placeholder."""
    learned_values: frozenset[bytes] = frozenset()
    """Secrets that were detected by their context, earlier in the call or in its session."""
    compiled_literals: _CompiledLiterals | None = field(default=None, compare=False)
    """Patterns for a large `learned_values`. They may omit its newest values, because recompiling for every new value
    would take quadratic time."""

    @cached_property
    def cache_key(self) -> int:
        contents = (to_bytes(self.api_key), sorted(self.credential_placeholders), sorted(self.learned_values))
        return xxh3_64_intdigest(repr(contents).encode())

    @cached_property
    def learned_numbers(self) -> frozenset[bytes]:
        return frozenset(filter(bytes.isdigit, self.learned_values))

    def __hash__(self) -> int:
        return self.cache_key

    def learn_from_result(self, masked: MaskResult) -> KnownSecrets:
        return self.learn_values(masked.contextual_secrets) if masked.contextual_secrets else self

    def learn_values(self, values: frozenset[bytes]) -> KnownSecrets:
        """Return a copy that includes `values`, or `self` if none is new or the size limit has been reached."""
        is_full = len(self.learned_values) >= _MAX_LEARNED_VALUES
        return self if is_full or values <= self.learned_values else _add_learned_values(self, values)

    def include_values(self, values: frozenset[bytes]) -> KnownSecrets:
        """Return a copy that includes `values`, regardless of the size limit. Use it only for the data they are in."""
        if values <= self.learned_values:
            return self
        learned = self.learned_values | values
        compiled = _CompiledLiterals(learned) if len(values) > _MAX_UNCOMPILED_VALUES else self.compiled_literals
        return KnownSecrets(self.api_key, self.credential_placeholders, learned, compiled)

    def replace_credentials(self, source: KnownSecrets) -> KnownSecrets:
        """Return a copy with the request credentials of `source`, or `self` if they are the same."""
        if (self.api_key, self.credential_placeholders) == (source.api_key, source.credential_placeholders):
            return self
        return KnownSecrets(source.api_key, source.credential_placeholders, self.learned_values, self.compiled_literals)

    def is_request_credential(self, value: bytes) -> bool:
        """Return whether `value` is a request credential, or a prefix of one with at least the minimum length."""
        return len(value) >= MIN_CREDENTIAL_LENGTH and any(
            credential.startswith(value) for credential in self.credential_placeholders
        )

    def may_occur_in(self, data: bytes) -> bool:
        """Return False only if `data` contains none of the values.

        This is also valid if quotes, backslashes and non-ASCII characters in `data` are escaped.
        """
        if self.compiled_literals and self.compiled_literals.fragment_pattern.search(data):
            return True
        for fragment in self._uncompiled_fragments:  # noqa: SIM110 (`any` doubles the cost for a short message)
            if data.find(fragment) >= 0:
                return True
        return False

    def iter_credential_ranges(self, text: bytes) -> Iterator[ByteRange]:
        for value in self.credential_placeholders:
            yield from _iter_occurrences(value, text)
            # An interrupted stream can end in the middle of a credential.
            start = text.rfind(value[:MIN_CREDENTIAL_LENGTH], -len(value))
            if start >= 0 and value.startswith(text[start:]):
                yield start, len(text)

    def iter_learned_ranges(self, text: bytes) -> Iterator[ByteRange]:
        matches = self.compiled_literals.value_pattern.finditer(text) if self.compiled_literals else ()
        uncompiled_ranges = (span for value in self._uncompiled_values for span in _iter_occurrences(value, text))
        for start, end in chain((match.span() for match in matches), uncompiled_ranges):
            if end - start >= _MIN_EMBEDDED_VALUE_LENGTH or not _is_inside_word(text, start, end):
                yield start, end

    @cached_property
    def _uncompiled_values(self) -> frozenset[bytes]:
        return self.learned_values - self.compiled_literals.values if self.compiled_literals else self.learned_values

    @cached_property
    def _uncompiled_fragments(self) -> list[bytes]:
        return [_extract_fragment(value) for value in (*self.credential_placeholders, *self._uncompiled_values)]


@dataclass(frozen=True, repr=False)
class _CompiledLiterals:
    values: frozenset[bytes]

    @cached_property
    def fragment_pattern(self) -> Any:
        return _compile_literals(list(map(_extract_fragment, self.values)))

    @cached_property
    def value_pattern(self) -> Any:
        return _compile_literals(list(self.values))


@lru_cache(256)  # Every call of a conversation learns the same values, and would otherwise recompile their patterns.
def _add_learned_values(known_secrets: KnownSecrets, values: frozenset[bytes]) -> KnownSecrets:
    capacity = _MAX_LEARNED_VALUES - len(known_secrets.learned_values)
    learned = known_secrets.learned_values.union(sorted(values - known_secrets.learned_values)[:capacity])
    compiled = known_secrets.compiled_literals
    uncompiled_count = len(learned) - len(compiled.values if compiled else ())
    if uncompiled_count > max(_MAX_UNCOMPILED_VALUES, len(learned) // 16) or len(learned) == _MAX_LEARNED_VALUES:
        compiled = _CompiledLiterals(learned)
    return KnownSecrets(known_secrets.api_key, known_secrets.credential_placeholders, learned, compiled)


def _is_inside_word(text: bytes, start: int, end: int) -> bool:
    """Return whether a letter or digit adjoins the range. A preceding escape sequence or `-p` option does not count."""
    return text[end : end + 1].isalnum() or (
        text[start - 1 : start].isalnum()
        and text[start - 2 : start] != b"-p"
        and not _TRAILING_ESCAPE.search(text, max(0, start - 12), start)
    )


def _extract_fragment(value: bytes) -> bytes:
    """Return the longest run of bytes near the start of `value` that JSON escaping leaves unchanged."""
    return max(_NEVER_ESCAPED.findall(value[:MIN_CREDENTIAL_LENGTH]), key=len, default=b"")


def _compile_literals(values: list[bytes]) -> Any:
    # In reverse order, a value precedes its own prefixes, so the longest alternative matches.
    return compile_bytes(b"|".join(re2.escape(value) for value in sorted(values, reverse=True)))


def _iter_occurrences(value: bytes, text: bytes) -> Iterator[ByteRange]:
    end = 0
    while (start := text.find(value, end)) >= 0:
        end = start + len(value)
        yield start, end
