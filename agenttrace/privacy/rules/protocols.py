"""Rules for secrets at a position that a protocol defines: in URLs, DSNs, headers and SQL."""

import re
from functools import partial

from agenttrace.privacy.matches import GENERIC_SECRET_KIND, ByteRange
from agenttrace.privacy.rules.base import QUOTE, WHITESPACE, WORD_START, SecretRule
from agenttrace.privacy.rules.heuristics import (
    has_generated_part,
    has_letters_and_digits,
    is_attribute_access,
    is_dummy_value,
    is_strong_password,
    looks_like_password,
    looks_random,
)

_HOST_AND_DATABASE = re.compile(rb"@[\w.-]{1,100}:[0-9]{2,5}/")


def _confirm_password(text: bytes, start: int, end: int) -> ByteRange | None:
    """Accept any candidate that is not a dummy value or the word "password"."""
    return None if is_dummy_value(text[start:end]) or text[start:end].lower() == b"password" else (start, end)


def _confirm_token(text: bytes, start: int, end: int) -> ByteRange | None:
    """Accept a candidate, without trailing periods, if it looks generated and is not code."""
    value = text[start:end].rstrip(b".")
    is_generated = looks_random(value) or has_letters_and_digits(value) or has_generated_part(value)
    if text.startswith(b"(", end) or is_attribute_access(value) or not is_generated:
        return None
    return _confirm_password(text, start, start + len(value))


def _confirm_dsn_password(text: bytes, start: int, end: int) -> ByteRange | None:
    """Reject the similar `image:tag@sha256:...`, `npm:package@1.0/file` and `mailto:` forms."""
    if text.startswith(b"@sha", end) or text.endswith((b"mailto:", b"npm:", b"sip:", b"jsr:"), 0, start):
        return None
    is_driver_address = text.startswith((b"@tcp(", b"@unix("), end)
    is_password = is_driver_address or looks_like_password(text[start:end]) or _HOST_AND_DATABASE.match(text, end)
    return _confirm_password(text, start, end) if is_password else None


def _confirm_sql_password(text: bytes, start: int, end: int) -> ByteRange | None:
    """Reject the English phrase `identified by 'name'`, which does not follow a quoted user name."""
    is_prose = text.endswith(b" identified by ", 0, start - 1) and not text.endswith(b"' identified by '", 0, start)
    if text.endswith((b'PASSWORD"', b'PASSWORD("'), 0, start):  # The end of a string, or a call.
        return None
    return None if is_prose and not looks_like_password(text[start:end]) else _confirm_password(text, start, end)


def _confirm_listed_password(text: bytes, start: int, end: int) -> ByteRange | None:
    value = text[start:end]
    return (start, end) if value.startswith(b"SCRAM-") or is_strong_password(value) else None


_build_password_rule = partial(SecretRule, GENERIC_SECRET_KIND, confirm_candidate=_confirm_password)
_build_token_rule = partial(SecretRule, GENERIC_SECRET_KIND, confirm_candidate=_confirm_token)

_TOKEN = r"([\w+/.~|-]{8,}=*)"
_HEADER_SEPARATOR = rf"(?:{QUOTE}\]?)?{WHITESPACE}*[:=]{WHITESPACE}*(?:{QUOTE})?"
_ARGUMENT = r"""((?:[^\s"'\\]|\\+u){4,})"""
_COOKIE = r"""[\w.-]+=[^\s;,"'\\]*"""
_COOKIE_LIST = rf"""(?:{_COOKIE}; ?)*{_COOKIE}\w{{12}}[^\s"'\\]*(?: {_COOKIE};?)*"""
_DSN_HOST = r"@(?:(?:tcp|unix)\(|[\w.-]+(?::[0-9]{2,5}\b|/[A-Za-z]))"
_ORACLE_CLIENT = r"(?:(?:sqlplus|expdp|impdp|sqlldr|rman target) |oracle:thin:)"

PROTOCOL_RULES = (
    _build_password_rule(r"""://[^\s/?#"'<>\[\]:]*:([^\s/"'<>]+)@[\w\[]"""),
    _build_token_rule(r"https?://([\w-]{16,})@"),
    _build_token_rule(rf"{WORD_START}(?:Bearer|bearer|BEARER) {_TOKEN}"),
    _build_token_rule(rf"(?i:authorization){_HEADER_SEPARATOR}(?:[A-Za-z][A-Za-z-]{{1,15}} )?{_TOKEN}"),
    _build_token_rule(rf"(?i:set-cookie){_HEADER_SEPARATOR}[\w.-]+=([\w+/.~|%:=-]{{12,}})"),
    _build_password_rule(rf"(?:^|[^-])(?i:cookie)(?:{QUOTE})?: ?(?:{QUOTE})?({_COOKIE_LIST})"),
    _build_token_rule(r"[?&](?:sig|X-Amz-Signature|X-Goog-Signature)=([\w%+/=-]{20,})"),
    _build_password_rule(
        rf"(?:(?i:identified (?:with \w+ )?by|with (?:encrypted )?password|login password)|PASSWORD\(?)"
        rf""" ?N?\\*['"]{_ARGUMENT}\\*['"]""",
        confirm_candidate=_confirm_sql_password,
    ),
    # user:password@tcp(host) and user:password@host:5432/database
    _build_password_rule(
        rf"""(?:^|[\s"'`=(])[\w.-]+:([^\s/"'<>:]+){_DSN_HOST}""",
        confirm_candidate=_confirm_dsn_password,
        prefilter_pattern=rf"[\w!#$%&*]{_DSN_HOST}",
    ),
    # Oracle's user/password@service
    _build_password_rule(rf"{_ORACLE_CLIENT}(?:-\w+ )?\w+/([^\s/@]+)@", prefilter_pattern=_ORACLE_CLIENT),
    # A line of a Netscape cookie file
    _build_token_rule(
        r"\t(?:TRUE|FALSE)\t[0-9]+\t[\w.-]+\t(\S{16,})", prefilter_pattern=r"(?:TRUE|FALSE)(?:\t|\\+t)[0-9]"
    ),
    # A session cookie outside a Cookie header
    _build_token_rule(r"(?:\b(?:sid|session|sessionid)|SESSIONID|SESSID)=([\w%+/.]{20,}=*)"),
    # A line of .pgpass
    _build_password_rule(
        r"(?m)[\w*]:(?:[56]43[0-9]|\*):[\w*-]+:[\w.@*-]+:(\S+)\r?$", prefilter_pattern=r":(?:[56]43[0-9]|\*):[\w*-]+:"
    ),
    # A line of PgBouncer's user list
    _build_password_rule(
        r"""(?m)(?:^|[\t+])"[\w.@-]+" "([^\s"]{6,})"\r?$""",
        confirm_candidate=_confirm_listed_password,
        prefilter_pattern=r"""\w\\*" \\*"[^\s"]+"(?:[\r\n"]|\\+[rn"]|$)""",
    ),
    # A password hash in crypt format
    _build_password_rule(r"(\$(?:2[aby]\$[0-9]{2}|[156y]|apr1|argon2id?)\$[\w./$=,+]{20,})"),
)
