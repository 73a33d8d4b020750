"""Rules for values that look like a secret by themselves, and follow a secret's name in a syntax that no rule knows."""

import re
from functools import cache

from agenttrace.privacy.matches import GENERIC_SECRET_KIND, ByteRange
from agenttrace.privacy.patterns import PatternSetSearch, compile_pattern_set
from agenttrace.privacy.rules.base import LINE_BREAK, QUOTE, LayoutRule, SecretRule
from agenttrace.privacy.rules.heuristics import (
    is_generated_key,
    is_probable_secret,
    is_strong_password,
    looks_like_password,
    looks_random,
)
from agenttrace.privacy.rules.layouts.assignments import find_name_start
from agenttrace.privacy.rules.names import (
    LOGIN_KEYWORD,
    PROPERTY_WORDS,
    SPECIFIC_NAME,
    SecretNameKind,
    classify_field_name,
)

_MAX_SENTENCE_BYTES = 120
_MAX_GAP_BYTES = 240
_MAX_GAP_LINES = 4
_MAX_REJECTED_WORDS = 5
_MAX_VALUE_BYTES = 2000
# A quoted string without spaces, or a word. The markers of a word diff are not part of a word, and a
# semicolon is not if it follows a long key or precedes an assignment.
_WORD = re.compile(
    rb"""(?x) (?=[^\s(),]{6}) (?: (["'`])(?P<quoted>[^\s"'`\\]{6,}+)\1
    | (?:\[-|\{\+|\*\*)? (?P<bare>
        (?: [\w!#$%&./?@^~]++ | -(?!\]) | \+(?!\}) | \*(?!\*) | [\xc3-\xd1][\x80-\xbf]
          | (?<![\w-]{16});(?=\w++(?!=)) )++
        (?:=++(?![\w"'$]))? ) )"""
)
# A line that ends with a colon or a backslash continues on the next one.
_GAP_END = re.compile(rb"(?<![:\s\\])[ \t]*+[\r\n]|\\n|[.!?] [A-Z]|&&| \|\|? ")
_OTHER_FIELD = re.compile(
    rb"""(?:\w(?<![vV]alue)(?<!default)["']? ?= ?|[:=,;].*\w(?<![vV]alue)["']?: ?| --?[\w-]+ )["']?\Z""", re.DOTALL
)
_PROPERTY_WORD = re.compile(rf"(?i)(?:\b|_)(?:{PROPERTY_WORDS})\b".encode())
_OWNER_PREFIX = re.compile(
    rb"""(?i)(?:\b(?:user\w*|for|f\xc3\xbcr|pour|para|login|host|server|on|in|at|of|by|as|from|account|role|see|ssid"""
    rb"""|class|def|import|with|using|via|and|or)[ :]+["'`]?|[/@.])\Z"""
)
_COPULA = re.compile(
    r"""(?:[ ](?:is|was|to|now|be|ist|lautet|es|est|é|è):?[ ]|\A's[ ]|\w:\s+)(?:\*\*|["'`])?\Z""".encode()
)
_CONNECTIVE = (
    r"(?i:[a-z]{0,12}[_-]?values?|val|raw|plain(?:text)?|data|content|answer|default|old|new|current|previous|before"
    r"|after|from|to|is|was|now|string|str|text|bytes?|literal|const|cdata)"
)
"""The words that introduce a value without describing it."""
# Punctuation, tags, line numbers, string prefixes and connectives. A comma or a semicolon ends a field.
_SYNTAX = re.compile(
    rf"""(?x) (?: </[\w:-]+> | <(?![\w:-]*(?i:name|key|id|user))[\w:-]+(?:[ ][^<>]*)?> | \n[ ]*[0-9]+\b | ~[a-zA-Z]\b
    | \b[A-Za-z](?=["']) | \b{_CONNECTIVE}\b | [^\w,;/] )*+""".encode()
)
_LIST_SEPARATOR = re.compile(rb"""["']?[,;]\s*["']?""")
_VALUE_LINE_PREFIX = re.compile(
    rf"""(?:\n[\s0-9+>*|\xe2\x86\x92-]*(?:<[^<>]*>)*|[\s<{{"']{_CONNECTIVE}["']?\s*[:=>]\s*)(?:["'`]|\*\*)?\Z""".encode()
)
_VALUE_LINE_END = re.compile(rb"""["'`*]*(?:,?[ \t]*(?:[\r\n]|\Z)|</| ?\})""")
_NON_SECRET_PREFIX = re.compile(rb"(?:/|redacted:|\barn:\S*:|ublic.{0,7})\Z")
_NON_WORD_FEATURE = re.compile(rb"[0-9!@#$%^&*+?~]|[A-Z][a-z]{0,2}[A-Z][a-z]{1,2}[A-Z]")
_PASSWORD_SYMBOL = re.compile(rb"[!@#$%^&*]")
_LAST_ARGUMENT_PREFIX = re.compile(rb"""["'], ?["']\Z""")
_LAST_ARGUMENT_SUFFIX = re.compile(rb"""["'](?:\)|[\r\n]|\Z)""")
_HEX_DIGITS = re.compile(rb"[0-9a-fA-F]+")


def _is_unmistakable_secret(value: bytes) -> bool:
    """Return whether `value` is a key that is not a hash, or a password that cannot be an identifier."""
    if is_generated_key(value):
        return not _HEX_DIGITS.fullmatch(value)
    return (
        is_strong_password(value)
        and not value.islower()
        and bool(looks_random(value) or _PASSWORD_SYMBOL.search(value))
    )


def _is_adjacent_secret(name_kind: SecretNameKind, value: bytes, is_literal: bool) -> bool:
    """Return whether `value` is a secret, if only syntax separates it from the name."""
    if name_kind is SecretNameKind.KEY:
        return is_generated_key(value) and is_probable_secret(name_kind, value)
    if name_kind is SecretNameKind.TOKEN or name_kind is SecretNameKind.QUALIFIED:
        return is_generated_key(value) or (is_literal and _is_unmistakable_secret(value))
    return is_generated_key(value) or is_strong_password(value) or (is_literal and looks_like_password(value))


def _is_secret_in_sentence(name_kind: SecretNameKind, gap: bytes, value: bytes) -> bool:
    """Return whether `value` is a secret, if it is in the same sentence or statement as the name."""
    if _OTHER_FIELD.search(gap) or _OWNER_PREFIX.search(gap) or _PROPERTY_WORD.search(gap):
        return False
    if name_kind is SecretNameKind.PASSWORD and (
        is_strong_password(value) or (_COPULA.search(gap) and b"/" not in value and looks_like_password(value))
    ):
        return True
    return is_generated_key(value) or (name_kind is SecretNameKind.CREDENTIAL and _is_unmistakable_secret(value))


def _is_nearby_secret(name_kind: SecretNameKind, text: bytes, gap_start: int, start: int, end: int) -> bool:
    """Return whether the word from `start` to `end` is a secret. The more distant the name, the stricter the test."""
    gap, value = text[gap_start:start], text[start:end]
    if text.startswith((b"(", b"://", b"="), end):
        return False
    is_in_sentence = len(gap) <= _MAX_SENTENCE_BYTES and not _GAP_END.search(gap)
    is_entire_value = bool(_VALUE_LINE_END.match(text, end) and _VALUE_LINE_PREFIX.search(gap))
    if not ((is_in_sentence or is_entire_value) and looks_like_password(value)):
        return False
    if _SYNTAX.fullmatch(gap):
        is_literal = gap[-1:] + text[end : end + 1] in (b'""', b"''", b"><") or gap.endswith(b"~s(")
        is_literal = is_literal and not gap.endswith((b'["', b"['"))  # A subscript
        is_literal = is_literal or (is_entire_value and not gap.strip(b":-=\r\n"))
        if _is_adjacent_secret(name_kind, value, is_literal) and not gap.endswith((b".", b"@")):
            return True
    if name_kind is SecretNameKind.KEY:
        return False
    if is_in_sentence and _is_secret_in_sentence(name_kind, gap, value):
        return True
    label = gap.rstrip(b" \t\r\n\"'").rpartition(b"\n")[2]
    return is_entire_value and _is_unmistakable_secret(value) and not _PROPERTY_WORD.search(label)


@cache
def _compile_context_match() -> PatternSetSearch:
    """Return a test of the text after a name, which rejects most names faster than inspecting each word."""
    return compile_pattern_set([_NAME_CONTEXT], is_anchored=True)


def _find_nearby_values(text: bytes, min_offset: int, start: int, end: int) -> tuple[list[ByteRange], int]:
    """Find the first secret in the next few lines, and any that only syntax separates from it."""
    if not _compile_context_match()(text[end : end + 2 * _MAX_GAP_BYTES]):
        return [], end
    name_start = find_name_start(text, start)
    name_kind = classify_field_name(text[name_start:end])
    if (
        not name_kind
        or name_kind > SecretNameKind.KEY
        or _NON_SECRET_PREFIX.search(text, max(0, name_start - 80), name_start)
    ):
        return [], end
    ranges: list[ByteRange] = []
    rejected_count = 0
    for word in _WORD.finditer(text, end, end + _MAX_GAP_BYTES + _MAX_VALUE_BYTES):
        if word.start() - end > _MAX_GAP_BYTES or text.count(b"\n", end, word.start()) > _MAX_GAP_LINES:
            break
        value_start = word.start("quoted" if word["quoted"] else "bare")
        value = word["quoted"] or word["bare"].rstrip(b".?")
        if not _NON_WORD_FEATURE.search(value):
            continue
        value_end = value_start + len(value)
        if not ranges:
            is_secret = _is_nearby_secret(name_kind, text, end, value_start, value_end)
        elif _LIST_SEPARATOR.fullmatch(text, end, value_start):
            is_secret = is_generated_key(value)
        else:
            is_secret = bool(_SYNTAX.fullmatch(text, end, value_start)) and _is_nearby_secret(
                name_kind, text, end, value_start, value_end
            )
        if is_secret:
            ranges.append((value_start, value_end))
            end = value_end
        elif (rejected_count := rejected_count + 1) == _MAX_REJECTED_WORDS:
            break
    return ranges, end


def _is_login_password(text: bytes, gap_start: int, start: int, end: int) -> bool:
    gap, value = text[gap_start:start], text[start:end]
    if b"/" in value:
        return False
    if _LAST_ARGUMENT_PREFIX.search(gap) and _LAST_ARGUMENT_SUFFIX.match(text, end):
        return looks_like_password(value)
    if is_generated_key(value):
        return gap == b" "  # In a longer sentence, it is more likely the id of a request.
    has_label = _OTHER_FIELD.search(gap) or _PROPERTY_WORD.search(gap) or _OWNER_PREFIX.search(gap)
    return _is_unmistakable_secret(value) and (not has_label or gap.endswith(b" and "))


def _find_login_password(text: bytes, min_offset: int, start: int, end: int) -> tuple[list[ByteRange], int]:
    """Find a password in the rest of a sentence or a call that is about logging in."""
    if not _NON_WORD_FEATURE.search(text, end, end + 2 * _MAX_GAP_BYTES):
        return [], end + _MAX_GAP_BYTES // 2
    gap_end = _GAP_END.search(text, end, end + _MAX_SENTENCE_BYTES)
    limit = gap_end.start() if gap_end else end + _MAX_SENTENCE_BYTES
    for word in _WORD.finditer(text, end, limit + _MAX_GAP_BYTES):
        value_start = word.start("quoted" if word["quoted"] else "bare")
        value = word["quoted"] or word["bare"].rstrip(b".?")
        if word.start() > limit:
            break
        value_end = value_start + len(value)
        if (
            value_start > end
            and _NON_WORD_FEATURE.search(value)
            and _is_login_password(text, end, value_start, value_end)
        ):
            return [(value_start, value_end)], value_end
    return [], end


def _confirm_strong_password(text: bytes, start: int, end: int) -> ByteRange | None:
    value = text[start:end]
    return (start, end) if is_strong_password(value) and not value.islower() else None


def _confirm_symbol_password(text: bytes, start: int, end: int) -> ByteRange | None:
    """Accept a password that has all four character classes."""
    value = text[start:end]
    has_all_classes = all(re.search(pattern, value) for pattern in (rb"[a-z]", rb"[A-Z]", rb"[0-9]"))
    return (start, end) if has_all_classes and is_strong_password(value) else None


def _confirm_login_password(text: bytes, start: int, end: int) -> ByteRange | None:
    value = text[start:end].rstrip(b".,;)")
    is_secret = (
        text.endswith(b":", 0, start) and value.isalpha() and text.rfind(b"auth ", max(0, start - 40), start) >= 0
    )
    return (start, start + len(value)) if is_secret or looks_like_password(value) else None


_MIXED_WORD = (
    r"(?:[A-Za-z]{3}[._-]?[0-9]{2}|[0-9][A-Za-z]+[0-9]|[A-Z][a-z]{1,2}[A-Z][a-z]?[A-Z]|[a-z][0-9]+[A-Za-z]"
    r"|[A-Z][a-z]+[.-]?[0-9]|\w[!#$%^&]|[a-z]@\w+[0-9]|[a-z]{6}[0-9])"
)
_PASSWORD = r"""[^\s/"'`\\]"""

_LINE_REMAINDER = r"""(?:[^\n\\,]|\\+[^n\\]|,[^"\\\n])*"""
_NAME_END = r"""(?:[ \t\r\n"':=<>\])*]|\\+["trn])"""
# A value that is alone on its line, except for a margin, tags or a connective.
_VALUE_LINE = (
    rf"""{LINE_BREAK}(?:[\s0-9+>*|<"'`-]|<\w[^<>\n\\]*(?:\\+"[^<>\n\\]*)*>|\\+["t]|\xe2\x86\x92)*"""
    rf"""(?:{_CONNECTIVE}(?:[ "':=>]|\\+")+)?[\w.+/*@-]*{_MIXED_WORD}[\w.+/=!#$%^&*@~-]*(?:[\r\n"'`<\\]|$)"""
)
_NAME_CONTEXT = rf"(?:{_NAME_END}{_LINE_REMAINDER}{_MIXED_WORD}|(?s:.)*{_VALUE_LINE})"

PROXIMITY_RULES = (
    LayoutRule(
        rf"({SPECIFIC_NAME}){_NAME_END}",
        _find_nearby_values,
        prefilter_pattern=rf"({SPECIFIC_NAME}){_NAME_CONTEXT}",
    ),
    LayoutRule(
        rf"({LOGIN_KEYWORD})",
        _find_login_password,
        prefilter_pattern=rf"{LOGIN_KEYWORD}(?: [0-9a-f]{{20}}|{_LINE_REMAINDER}"
        rf"""(?:[ "'`:][\w.-]*(?:[A-Z]\w*(?:[!#$%^&*@]|{_MIXED_WORD})|[a-z][0-9]+[A-Z])|, ?{QUOTE}[\w.-]*[0-9]))""",
    ),
    # Any command's -p option
    SecretRule(
        GENERIC_SECRET_KIND,
        rf"""[ "']-[pPw](?:{QUOTE},)? (?:{QUOTE})?([\w.@-]*{_MIXED_WORD}{_PASSWORD}*)(?:[\s"'`\\]|$)""",
        _confirm_strong_password,
    ),
    # user:Pa55#word
    SecretRule(
        GENERIC_SECRET_KIND,
        r"""[a-z]:([A-Za-z0-9][\w.-]*[!#$%&*][\w!#$%&*.-]*)(?:\s|\\+[nr]|\\*"|$)""",
        _confirm_symbol_password,
    ),
    # "Pa55word!" needs no name.
    SecretRule(
        GENERIC_SECRET_KIND,
        r"""["']([A-Za-z][A-Za-z0-9]*(?:[0-9][a-z]{2,}[!#$%&*@]|[a-z][0-9]{2,}!)"""
        r"""[A-Za-z0-9!#$%&*@]*)\\*["']""",
        _confirm_symbol_password,
        prefilter_pattern=r"[0-9](?:[a-z]{2,}[!#$%&*@]|[0-9]!)",
    ),
    # Use hunter2x9 as the password
    SecretRule(
        GENERIC_SECRET_KIND,
        rf"""(?:^|[\s"'`])({_PASSWORD}{{6,}})["'`]? (?:as|is) (?:the|your|my) (?:\w+ )?password""",
        _confirm_strong_password,
        prefilter_pattern=r" (?:as|is) (?:the|your|my) (?:\w+ )?password",
    ),
    # credentials: admin / hunter2
    SecretRule(
        GENERIC_SECRET_KIND,
        r"(?:[cC]red(?:ential)?s|[lL]ogin|[lL]og in (?:with|as)|\b[aA]uth|userpass|USERPWD)(?: are| is)?[:,]? "
        rf"""(?:{QUOTE})?[\w.@-]+(?:[/:]| / )({_PASSWORD}{{6,}})(?:[\s"'`\\]|$)""",
        _confirm_login_password,
    ),
)
