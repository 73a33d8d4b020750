"""Decides whether search queries are rewordings of one another."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

MAX_QUERY_CHARACTERS = 300

_WORD = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+")
_STOP_WORDS = frozenset(
    _WORD.findall(
        "a an the of for to in on at by with from about and or is are do does can i my me how what which where please"
        "的了吗呢是请问在和与如何怎么样什"
    )
)
_STEM_CHARACTERS = 4


def are_rewordings(queries: Sequence[str], threshold: float) -> bool:
    """Return whether each query has a similarity of at least `threshold` to the previous query or to the first.

    Queries that substitute different values into one template are not rewordings.
    """
    tokenized = [_tokenize_query(query) for query in queries]
    are_similar = all(
        max(_compute_similarity(current, previous), _compute_similarity(current, tokenized[0])) >= threshold
        for previous, current in pairwise(tokenized)
    )
    return are_similar and not _are_template_instances(tokenized)


@lru_cache(maxsize=512)
def _tokenize_query(query: str) -> tuple[str, ...]:
    """Return the stemmed words of `query`, without stop words."""
    words = [word for word in _WORD.findall(query.lower()) if word not in _STOP_WORDS]
    return tuple(word.removesuffix("s")[:_STEM_CHARACTERS] if word.isalpha() else word for word in words)


def _compute_similarity(first: tuple[str, ...], second: tuple[str, ...]) -> float:
    """Return the Dice coefficient of two tokenized queries."""
    first_words, second_words = set(first), set(second)
    # If each query has a number that the other lacks, they have different subjects.
    differences = first_words - second_words, second_words - first_words
    if all(any(not word.isalpha() for word in difference) for difference in differences):
        return 0
    return 2 * len(first_words & second_words) / (len(first_words) + len(second_words) or 1)


def _are_template_instances(queries: list[tuple[str, ...]]) -> bool:
    """Return whether `queries` share one template with a single variable, and each has a different value for it."""
    shared_words = set(queries[0]).intersection(*queries)
    values = [frozenset(query) - shared_words for query in queries]
    templates = {
        re.sub(r"(?:\* )+", "* ", "".join([f"{word} " if word in shared_words else "* " for word in query]))
        for query in queries
    }
    return len(templates) == 1 and all(values) and len(set(values)) == len(values) and templates.pop().count("*") == 1
