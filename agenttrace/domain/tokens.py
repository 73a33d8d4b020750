"""Token counts for text whose usage the provider did not report."""

import functools
import math
from collections.abc import Callable

lazy from tiktoken import Encoding

# Text is encoded in slices, because tiktoken's time and stack use are superlinear in a run of one repeated character.
_SLICE_CHARACTERS = 4096
# For longer text, this many evenly spaced slices are encoded and the count is extrapolated.
_MAX_SLICES = 64
_MAX_SAMPLE_CHARACTERS = 512


def estimate_tokens(text: str) -> int:
    """Return an approximate token count, in constant time."""
    # JSON is denser than prose or code: its quotes, colons and digits produce many short tokens.
    characters_per_token = 3 if text.startswith(("{", "[{")) else 4
    if text.isascii():
        return -(-len(text) // characters_per_token)
    sample = text[:: len(text) // _MAX_SAMPLE_CHARACTERS + 1]
    ascii_count = len(sample.encode("ascii", "ignore"))
    non_ascii_count = len(sample) - ascii_count
    # In UTF-8, alphabetic scripts use two bytes per character. Chinese, Japanese and Korean use three, and many more
    # tokens, so each additional byte has its own weight.
    extra_byte_count = max(len(sample.encode(errors="ignore")) - ascii_count - 2 * non_ascii_count, 0)
    sample_tokens = ascii_count / characters_per_token + 0.3 * non_ascii_count + 0.48 * extra_byte_count
    return math.ceil(sample_tokens * len(text) / len(sample))


class TokenCounter:
    """Counts tokens with tiktoken, or estimates them if `load_encoding` returns None."""

    def __init__(self, load_encoding: Callable[[], Encoding | None]) -> None:
        self._load_encoding = load_encoding

    @functools.cached_property
    def _encoding(self) -> Encoding | None:
        return self._load_encoding()

    def count_tokens(self, text: str) -> int:
        if not text or (encoding := self._encoding) is None:
            return estimate_tokens(text)
        stride = max(_SLICE_CHARACTERS, len(text) // _MAX_SLICES)
        slices = [text[start : start + _SLICE_CHARACTERS] for start in range(0, len(text), stride)]
        try:
            token_count = sum(len(encoding.encode_ordinary(text_slice)) for text_slice in slices)
        except KeyboardInterrupt, SystemExit:
            raise
        except BaseException:
            # A Rust panic in tiktoken does not derive from `Exception`, and its class cannot be imported.
            return estimate_tokens(text)
        return round(token_count * len(text) / sum(map(len, slices)))
