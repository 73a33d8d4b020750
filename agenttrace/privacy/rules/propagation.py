"""Decides which secrets are masked even where they occur without the context that identified them."""

import re
from itertools import filterfalse

from agenttrace.privacy.rules.heuristics import is_distinctive_secret

_MIN_DISTINCT_CHARACTERS = 4
_CONSECUTIVE_DIGITS = b"01234567890 09876543210"
_PIN = re.compile(rb"(?!(?:19|20)\d\d[01]\d[0-3]\d)\d{8,64}(?<!000)")  # Neither a date nor a round number.
_SHORT_PASSWORD = re.compile(rb"(?=.*[A-Za-z])(?=.*\d|.+[!#$%&*@^])[A-Za-z\d!#$%&*@^+?~]{6,7}")
_SHORT_TECHNICAL_TERM = re.compile(
    rb"""(?xi) (?:sha|md|aes|rsa|utf|base|argon|pbkdf|ed|u?int|float|oauth|python|sqlite|latin|llama|gemma|arm|amd)\d+
    | (?:user|test|item|step|line|file|node|page|value|field|param|table|option|level|layer|model|server)\d\d?
    | \d+[a-z]+"""
)
_JOINED_WORDS = re.compile(rb"[a-z]{16,512}")  # Almost all single words are shorter.
_GUESSABLE_SECRET = re.compile(rb"(?:[A-Z]?[a-z]{1,18}[-_@]?)?[0-9]{0,9}!?")


def should_propagate_secret(value: bytes) -> bool:
    """Return whether the secret `value` is unlikely to also occur as an ordinary word, number or identifier."""
    if is_distinctive_secret(value):
        return True
    if len(set(value)) < _MIN_DISTINCT_CHARACTERS:
        return False
    if value.isdigit():
        return bool(_PIN.fullmatch(value)) and value not in _CONSECUTIVE_DIGITS and int(value).bit_count() > 1
    if _SHORT_PASSWORD.fullmatch(value):
        return not _SHORT_TECHNICAL_TERM.fullmatch(value)
    return bool(_JOINED_WORDS.fullmatch(value))


def is_guessable_secret(value: bytes) -> bool:
    """Return whether `value` is simple enough, like `test1234`, to occur in an unrelated session by coincidence."""
    return bool(_GUESSABLE_SECRET.fullmatch(value))


def exclude_guessable_secrets(values: frozenset[bytes]) -> frozenset[bytes]:
    return frozenset(filterfalse(is_guessable_secret, values))
