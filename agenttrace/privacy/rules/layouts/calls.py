"""Rules for secrets that are arguments of a call, or the new side of a change such as `"old" -> "new"`."""

import re

from agenttrace.privacy.matches import GENERIC_SECRET_KIND, ByteRange
from agenttrace.privacy.rules.base import QUOTE, WHITESPACE, LayoutRule, SecretRule, build_non_ascii_pattern
from agenttrace.privacy.rules.heuristics import NUMBERED_WORD, is_probable_secret, is_secret_value, is_wordlike
from agenttrace.privacy.rules.layouts.assignments import find_name_start
from agenttrace.privacy.rules.layouts.lines import LITERAL, get_literal_range
from agenttrace.privacy.rules.names import (
    SPECIFIC_NAME,
    SecretNameKind,
    classify_field_name,
    convert_label_to_name,
)

_INPUT_METHOD = r"[fF]ill(?:Async)?|[tT]ype|[sS]end_?[kK]eys|setValue|pressSequentially|val"
_SECOND_ARGUMENT = re.compile(
    rf"""(?x) (?: [ ](?:\|\||\?\?)[ ] | [\\"'\]]{{1,8}}+ (?: ,\s{{0,80}}(?:default=)?
    | (?P<input>[ }})]*\)\.(?:{_INPUT_METHOD})\(|\)\.value[ ]=[ ])
    | [)\]][ ](?:or|\|\||\?\?|\?:)[ ] )) {LITERAL}""".encode()
)
_CALL_PREFIX = re.compile(rf"""(?:(?P<input>{_INPUT_METHOD})|\w)\(\s*\\*["'][^\n,()]*\Z""".encode())


def _confirm_second_argument(text: bytes, keyword_start: int, name_end: int) -> ByteRange | None:
    """Return the range of the string that follows a quoted name, as in `define('DB_PASSWORD', '...')`, or None."""
    name_start = find_name_start(text, keyword_start)
    name = text[name_start:name_end]
    name_kind = classify_field_name(convert_label_to_name(name))
    if not name_kind or not (match := _SECOND_ARGUMENT.match(text, name_end)) or not match["quote"]:
        return None
    value = match["quoted"]
    # `getenv("DB_PASSWORD", "...")` has a default value, whereas `("password", "salt")` is a list of words.
    call = _CALL_PREFIX.search(text, max(0, name_start - 60), name_start)
    is_setting = (
        call and (name.isupper() or b"-" in name or b"." in name) and (value.islower() or not is_wordlike(value))
    )
    if NUMBERED_WORD.fullmatch(value) and not (match["input"] or is_setting or call):
        return None
    if match["input"] or (call and call["input"]) or is_setting:
        return match.span("quoted") if is_secret_value(name_kind, value) else None
    return match.span("quoted") if is_probable_secret(name_kind, value) and not classify_field_name(value) else None


_FIRST_ARGUMENT = re.compile(rf"\({LITERAL}\)".encode())
_SETTER_NAME = re.compile(rb"(?:.*\.)?(?:(?:set|with)_?\w+|password|apiKey)")


def _confirm_setter_argument(text: bytes, keyword_start: int, name_end: int) -> ByteRange | None:
    """Return the range of the only argument of a method such as `setPassword`, or None."""
    name = text[find_name_start(text, keyword_start) : name_end]
    if not (name_kind := classify_field_name(name)) or not (match := _FIRST_ARGUMENT.match(text, name_end)):
        return None
    is_secret = is_secret_value if _SETTER_NAME.fullmatch(name) else is_probable_secret
    return match.span("quoted") if match["quote"] and is_secret(name_kind, match["quoted"]) else None


_LOGIN_CALL = (
    r"[aA]uth ?=? ?|[cC]redentials?(?:\.basic)?|[lL]ogin|[aA]uthenticate|getConnection|mysqli(?:_connect)?|PDO"
    r"|jwt\.(?:sign|verify|encode|decode)|createHmac"
)
_LOGIN_ARGUMENTS = rf"""\(\s*+(?:(?:"[^"\n]*+"|'[^'\n]*+'|[\w$.]++),\s*+)%b{LITERAL}""".encode()


def _confirm_login_argument(text: bytes, start: int, end: int) -> ByteRange | None:
    """Return the range of the password in a call such as `login("ann", "...")`, or None."""
    function = text[start:end].lower()
    # The arguments of a database connection start with its address.
    preceding_count = b"{2}" if function.startswith((b"getconnection", b"mysqli", b"pdo")) else b"{1}"
    match = re.compile(_LOGIN_ARGUMENTS % preceding_count).match(text, end, end + 500)
    if not match or not match["quote"]:
        return None
    return match.span("quoted") if is_secret_value(SecretNameKind.PASSWORD, match["quoted"]) else None


_ARROW = rf" (?:-+>|=>|to|{build_non_ascii_pattern('→')}) "
_OLD_VALUE = re.compile(rf"""[\\"']{{0,8}}[ \t]{{0,80}}(?:[:=]|(?:changed )?from)[ \t]{{0,80}}{LITERAL}""".encode())
_NEW_VALUE = re.compile(rf" (?:-+>|=>|to|→) {LITERAL}".encode())


def _find_changed_values(text: bytes, min_offset: int, start: int, end: int) -> tuple[list[ByteRange], int]:
    name_kind = classify_field_name(text[find_name_start(text, start) : end])
    if not (name_kind and (old := _OLD_VALUE.match(text, end)) and (new := _NEW_VALUE.match(text, old.end()))):
        return [], end
    ranges = []
    for match in (old, new):
        value_start, value_end = get_literal_range(match)
        if (is_secret_value if match["quote"] else is_probable_secret)(name_kind, text[value_start:value_end]):
            ranges.append((value_start, value_end))
    return ranges, new.end()


CALL_RULES = (
    SecretRule(
        GENERIC_SECRET_KIND,
        rf"({SPECIFIC_NAME})(?: \|\| | \?\? |(?:{QUOTE})?\]?{QUOTE}(?:,{WHITESPACE}*(?:default=)?"
        rf"|[ }})]*\)\.(?:{_INPUT_METHOD})\("
        rf"|\)\.value = |[)\]] (?:or|\|\||\?[?:]) )){QUOTE}",
        _confirm_second_argument,
    ),
    SecretRule(GENERIC_SECRET_KIND, rf"({SPECIFIC_NAME})\({QUOTE}", _confirm_setter_argument),
    SecretRule(
        GENERIC_SECRET_KIND,
        rf"({_LOGIN_CALL})\({WHITESPACE}*(?:{QUOTE}|[\w$.]+, ?{QUOTE})",
        _confirm_login_argument,
    ),
    LayoutRule(
        rf"({SPECIFIC_NAME})(?:{QUOTE})? *(?:[:=]|(?:changed )?from) *[^\s:=]+{_ARROW}",
        _find_changed_values,
    ),
)
