"""Token estimates and tiktoken counts."""

import pytest
import tiktoken

from agenttrace.domain.tokens import TokenCounter, estimate_tokens

# One token for each byte, so that the expected count is the length in bytes.
BYTE_ENCODING = tiktoken.Encoding(
    "bytes",
    pat_str=r"\S+|\s+",
    mergeable_ranks={bytes([byte]): byte for byte in range(256)},
    special_tokens={"<|endoftext|>": 256},
)


@pytest.mark.parametrize(
    ("text", "o200k_tokens"),
    [
        ("", 0),
        ("a", 1),
        ("The agent calls a model, reads what it said, and then runs whichever tool it asked for.", 20),
        ("今天北京的天气晴朗，最高气温二十一度，适合外出散步。", 21),
        ("Сегодня в городе ясная погода, и вечером можно пойти гулять.", 16),
        ('{"city": "Paris", "weather": "sunny", "temperature": 21}', 19),
    ],
)
def test_estimate_tokens_approximates_real_count_at_any_length(text, o200k_tokens):
    assert estimate_tokens(text) == pytest.approx(o200k_tokens, rel=0.25)
    if len(text) > 1:
        assert estimate_tokens(text * 10_000) == pytest.approx(o200k_tokens * 10_000, rel=0.25)


def test_token_counts_accept_lone_surrogate():
    assert estimate_tokens("\ud800") == 1
    assert TokenCounter(lambda: BYTE_ENCODING).count_tokens("\ud800") == 3


def test_count_tokens_estimates_when_vocabulary_is_missing():
    assert TokenCounter(lambda: None).count_tokens("x" * 400) == estimate_tokens("x" * 400) == 100


@pytest.mark.parametrize("text", ["", "<|endoftext|>", "word " * 2000, "a" * 3_000_000], ids=len)
def test_count_tokens_accepts_empty_special_and_long_text(text):
    assert TokenCounter(lambda: BYTE_ENCODING).count_tokens(text) == len(text)


def test_count_tokens_estimates_when_tiktoken_panics():
    # tiktoken panics on a byte that its vocabulary lacks.
    incomplete_encoding = tiktoken.Encoding("broken", pat_str=r"\S+", mergeable_ranks={b"a": 0}, special_tokens={})
    assert TokenCounter(lambda: incomplete_encoding).count_tokens("b" * 40) == 10
