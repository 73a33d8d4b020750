"""Compares two tool results, ignoring values that differ on every call, such as timings and request ids."""

import re

# A value whose label shows that it describes the invocation and not the requested data.
_LABELED_NOISE = re.compile(
    r"(?<![a-z])(?:(?:request|req|trace|span|chunk|correlation|call|run|session|process|exec|execution|query|log)"
    r"[ _-]?id|pg?id|nonce|timestamp|ts|elapsed\w{0,10}|duration\w{0,10}|latency\w{0,10}|took\w{0,4}|attempt"
    r"|(?:wall|response|execution|query|search)[ _]?time\w{0,10}|retry[ _-]after|\w{1,20}_ms"
    r"|请求 ?id|请求编号|耗时|用时)"
    r"""[\\"']{0,3}[ :=：>#]{0,3}[\\"']{0,3}(?=[\w.:+-]{0,64}\d|[a-f]{6}\b)[\w.:+-]{1,64}""",
    re.ASCII,
)
# If a call fails twice with otherwise equal messages, any long token with a digit is an id of the attempt.
_LONG_TOKEN = re.compile(r"(?<![\w/.:-])(?=[\w/.:-]{0,200}\d)[\w/.:-]{8,200}", re.ASCII)
# In a successful result, a duration near one of these words is progress and not noise.
_COUNTDOWN_KEYWORD = re.compile(r"\b(?:remaining|left|eta|will|estimated)\b|剩余|预计|还需")
# Values that are recognized by their format: timestamps, durations, ids, addresses and temporary paths.
_UNLABELED_NOISE = re.compile(
    r"""\d{4}[-/]\d\d[-/]\d\d[t ]\d\d:\d\d(?::\d\d)?(?:[.,]\d{1,9})?|\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?
    |(?<![\d.])\d{1,9}(?:\.\d{1,20})?\ ?(?:(?:[mnuµ]?s|secs?|seconds?|milliseconds?)\b|毫?秒)
    |\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b0x[0-9a-f]{6,16}\b|\b1[5-9]\d{8}(?:\d{3}|\.\d{1,9})?\b
    |(?<![0-9a-z])(?=[0-9]{0,63}[a-f])(?=[a-f]{0,63}\d)[0-9a-f]{6,64}\b
    |\b[a-z]{2,8}_(?=[a-z]{0,40}\d)[0-9a-z]{10,40}\b|/tmp/[\w.-]{1,64}""",
    re.ASCII | re.VERBOSE,
)
_MARGIN_CHARACTERS = 80


def are_equal_ignoring_noise(first: str, second: str, *, has_failed: bool) -> bool:
    """Return whether two results differ only in noise. If `has_failed` is true, more values count as noise."""
    if first == second:
        return True
    if abs(len(first) - len(second)) > 64 + len(first) // 10:
        return False
    first_segments, second_segments = _split_segments(first), _split_segments(second)
    if len(first_segments) != len(second_segments):
        return False
    noise_length = 0
    for first_segment, second_segment in zip(first_segments, second_segments, strict=True):
        if first_segment == second_segment:
            continue
        trimmed_segments = _trim_common_ends(first_segment, second_segment)
        left, right = (_LABELED_NOISE.sub("", text.lower()) for text in trimmed_segments)
        if left == right or (has_failed and _LONG_TOKEN.sub("", left) == _LONG_TOKEN.sub("", right)):
            continue
        remainder = _UNLABELED_NOISE.sub("", left)
        if remainder != _UNLABELED_NOISE.sub("", right) or (not has_failed and _COUNTDOWN_KEYWORD.search(remainder)):
            return False
        noise_length += len(left) - len(remainder)
    # If times and ids make up most of a result, they are the requested data, such as the time or a page of keys.
    return has_failed or noise_length * 2 <= len(first)


def _split_segments(text: str) -> list[str]:
    """Split `text` into lines and JSON fields, so that the slow patterns run only on the segments that differ."""
    return text.replace(',"', '\n"').replace(', "', '\n"').replace("\\n", "\n").split("\n")


def _trim_common_ends(first: str, second: str) -> tuple[str, str]:
    """Remove the common prefix and suffix, except for at least `_MARGIN_CHARACTERS` on each side of the difference."""
    min_length = min(len(first), len(second))
    window = 2 * _MARGIN_CHARACTERS
    start = end = 0  # The numbers of characters to remove from each end.
    while start + window < min_length and first.startswith(second[start : start + window], start):
        start += _MARGIN_CHARACTERS
    while start + end + window < min_length and first.endswith(second[-end - window : -end or None], 0, -end or None):
        end += _MARGIN_CHARACTERS
    return first[start : len(first) - end], second[start : len(second) - end]
