"""Rules for literal values that are assigned to a secret-like name in .env files, YAML, code, options and prose.

Matching has two stages. An RE2 pattern finds a name, an operator and the start of a value, and rejects obvious code
where that costs nothing. Python then parses that one assignment.
"""

import re

from agenttrace.privacy.matches import GENERIC_SECRET_KIND, ByteRange
from agenttrace.privacy.rules.base import (
    ESCAPED_LETTER,
    HORIZONTAL_SPACE,
    LINE_BREAK,
    QUOTE,
    WHITESPACE,
    SecretRule,
    build_non_ascii_pattern,
)
from agenttrace.privacy.rules.heuristics import (
    is_attribute_access,
    is_plain_password,
    is_secret_value,
    is_strong_password,
    is_wordlike,
    looks_like_password,
    looks_random,
)
from agenttrace.privacy.rules.names import (
    COMMON_KEYWORD,
    NAME_SUFFIX,
    NUMBER_KEYWORD,
    STRONG_KEYWORD,
    WEAK_KEYWORD,
    SecretNameKind,
    classify_field_name,
)

# Stage 1: RE2 fragments.
_STRONG_NAME = f"({STRONG_KEYWORD}{NAME_SUFFIX})"
_WEAK_NAME = f"({WEAK_KEYWORD}{NAME_SUFFIX})"
_CONFIG_OPERATOR = rf"(?:=|>|:{HORIZONTAL_SPACE}*)"
_CJK_OPERATOR = build_non_ascii_pattern("：", "是", "为", "は", "는", "은")
_OPERATOR = (
    rf"(?:(?:{QUOTE}\]?|\]|\*\*)?{HORIZONTAL_SPACE}*(?::=|=>|[?+]=|[:=]|{_CJK_OPERATOR}+)"
    rf"(?:\*\*)?{HORIZONTAL_SPACE}*"
    rf"|{QUOTE}{WHITESPACE}*:{WHITESPACE}*|(?:: ?[\w\[\]&| ]{{2,24}}| string|\[\]) = "
    rf"|(?: for [\w.@-]+)? (?:is|ist|es|est):? |{_CONFIG_OPERATOR}){build_non_ascii_pattern('“', '「')}?"
)
_OPENING_QUOTE = rf"[bru]?{QUOTE}"
# No value pattern extends past another operator. Otherwise, each setting on a line would rescan the rest of the line.
_VALUE_CHAR = rf"""(?:[^\s\\(\[{{,)"'=:>\xe0-\xff]|{ESCAPED_LETTER})"""
_MIXED_CASE = r"[A-Z][a-z]{0,2}[A-Z][a-z]{1,2}[A-Z]"
_NON_IDENTIFIER_VALUE = rf"{_VALUE_CHAR}*(?:[0-9]|[!@#$%^&*]\w|[\w\x80-\xbf][!@#$%^&=:>]\S|\w[!@#$%^&]|{_MIXED_CASE})"
_WORD_VALUE = rf"""{_VALUE_CHAR}{{4,}}(?:[ \t]*(?:$|[\\\r\n"#])|['`;&<=:>]| [-A-Z&])"""
_GENERATED_VALUE = (
    rf"[\w+/.:~|!@#$%^&*-]*(?:[A-Za-z][_-]?[0-9]|[0-9][_:-]?[A-Za-z]|{_MIXED_CASE}|[a-z]{{20}}|[A-Z]{{20}})"
)
_ENV_NAME = r"[A-Z0-9_]*(?:PASS|PASSWORD|PASSWD|PASSPHRASE|_PWD|SECRET|TOKEN|_KEY|_PAT)S?(?:_[A-Z0-9_]+)?"
_ENV_VALUE = r"""(?:[^\s\\]|\\[^\snrt"])+"""

# Stage 2: Python patterns. They read at most `_MAX_LOOKAHEAD_BYTES` past the name, unless the value is quoted or has
# already been accepted as a secret.
_MAX_LOOKAHEAD_BYTES = 300
_MAX_QUOTED_LOOKAHEAD_BYTES = 20_000
_REVERSED_NAME = re.compile(rb"[\w.-]{0,60}")
_ASSIGNMENT = re.compile(
    r"""(?x) (?P<sign>
        (?::[ ]?[\w\[\]&| ]{2,24}|[ ]string|\[\])[ ]=[ ]
      | (?:\\*["'`]\]?|\]|\*\*)? [ \t]* (?::=|=>|[?+]=|[:=](?![:=])|(?:：|是|为|は|는|은)+:?) (?:\*\*(?!\*))? [ \t]*
      | (?:[ ]for[ ][\w.@-]+)?[ ](?:is|ist|es|est):?[ ] | > | [ ] ) (?:“|「)?
    (?: [bru]? (?P<quote>\\{0,7}["'`]) (?P<quoted>(?:(?!(?P=quote))(?:[^\\\n]|\\.)){1,8000}+) (?:(?P=quote)|\\?\Z)
      | (?P<bare>(?:[!#-&(-\[\]-_a-~]|[\xc2-\xdf][\x80-\xbf]|\\(?![nrt"'\\]))++) )""".encode()
)
"""The text after a name: the operator (`sign`), and a value that is either `quoted` or unquoted (`bare`)."""
_VALUE_REMAINDER = re.compile(rb"[\w+/=.~%-]*")
_CONCATENATION = re.compile(rb"\s*[+,)%.;\]}]\s|[,)\]}]+\Z|[,+][\w.]+[,+(]")
_ARGUMENT_END = re.compile(rb"[,;)\]}<]|&(?=[\w.-]+=|&|#|[a-z]{2,5};)")
_LINE_START = re.compile(rb"""(?:\A|[\n\t>]|\\n|\xe2\x86\x92|\d[:|]|export |ENV )[ \t+#!<-]*\Z""")
_LINE_END = re.compile(rb"[ \t]*(?:\Z|[\r\n]|\\+[rn]|#)")
_CODE_EXPRESSION = re.compile(rb"[-*&!@]*[A-Za-z_$][\w$]*+(?:(?:\??\.|->|::)[A-Za-z_$][\w$]*+)*+!?[(\[<].*|[(\[{=|].*")
_VARIABLE_NAME = re.compile(
    rb"""(?x) [!*&]* (?: [A-Za-z_$]+ | [a-z]+[0-9]?_[a-z0-9_]+ | [A-Z]+[0-9]*_[A-Z0-9_]+
                       | (?:[A-Z]+[a-z]?[0-9]*)?(?:[A-Z][a-z]{2,}[0-9]*){2,} ) [!?]?
    | [0-9]{1,3} | 0x[0-9a-fA-F]+ | (?i:[a-z]{1,2}|arg|val|value|param|key|pwd|pass|secret|token|u?int)[0-9]{1,2}"""
)
_WORD_AND_SPACE = re.compile(rb"[a-z] \Z")
_PLAIN_WORD = re.compile(rb"[a-z-]+")
_INI_SECTION = re.compile(rb"""(?<![^\n\t+:\x92])\[[A-Za-z][\w .:"/-]{0,60}\]\r?\n""")
_MAX_INI_SECTION_BYTES = 1000
_CLAUSE_END = re.compile(rb"[.,]?(?:\Z|[\r\n])|[.,] [A-Za-z]+ ")
_PROSE_CONTINUATION = re.compile(rb" (?!if |or |and |as )[A-Za-z]")
_PLAIN_WORD_BY_OPERATOR = {b"=": re.compile(rb"[a-z]+"), b": ": re.compile(rb"[a-z_-]+|[A-Z][a-z]+")}
_DOCUMENTATION_WORD = re.compile(rb"(?:option|flag|argument|parameter|value|switch|prompt|instead|here)s?")


def _confirm_assignment(text: bytes, keyword_start: int, name_end: int) -> ByteRange | None:
    """Return the range of the secret that is assigned to the name ending at `name_end`, or None."""
    name_start = find_name_start(text, keyword_start)
    name = text[name_start:name_end].lstrip(b"\\")
    name_kind = classify_field_name(name)
    if not name_kind or not (assignment := _ASSIGNMENT.match(text, name_end, name_end + _MAX_LOOKAHEAD_BYTES)):
        return None
    operator = assignment["sign"].strip()
    if text.find(b"arn:", max(0, name_start - 60), name_start) >= 0 and text.endswith(b":", 0, name_start):
        return None
    if text.endswith((b"public ", b"Public "), 0, name_start) and name.lower() == b"key":
        return None
    # `PASS:` is a test runner's result, and `Second pass:` is prose.
    if operator == b":" and (
        name == b"PASS" or (name == b"pass" and _WORD_AND_SPACE.search(text, max(0, name_start - 2), name_start))
    ):
        return None
    # `>` assigns a value only in an XML element.
    if operator == b">" and not (
        text.endswith(b"<", 0, name_start) and text.find(b"</", name_end, assignment.end() + 2) > 0
    ):
        return None
    # Prose is weaker evidence than configuration or code.
    if operator.startswith((b"is", b"es", b"for")) and name_kind is not SecretNameKind.PASSWORD:
        name_kind = max(name_kind, SecretNameKind.TOKEN)
    if assignment["quote"]:
        return _confirm_quoted_value(text, name_end, name_kind)
    return _confirm_unquoted_value(text, name_start, name_kind, assignment)


def find_name_start(text: bytes, keyword_start: int) -> int:
    """Return the start of the name that contains the keyword, excluding the letter of a preceding `\\n` or `\\t`."""
    if text.startswith(b"\\n", keyword_start):
        return keyword_start + 2
    prefix = _REVERSED_NAME.match(text[max(0, keyword_start - 60) : keyword_start][::-1])
    assert prefix
    start = keyword_start - prefix.end()
    return start + 1 if start and text.startswith((b"\\n", b"\\t"), start - 1) else start


def _confirm_quoted_value(text: bytes, name_end: int, name_kind: SecretNameKind) -> ByteRange | None:
    assignment = _ASSIGNMENT.match(text, name_end, name_end + _MAX_QUOTED_LOOKAHEAD_BYTES)
    if not assignment or not assignment["quote"]:
        return None
    value = assignment["quoted"]
    # In `"password=" + value + "&"`, the quote after the operator closes a string instead of opening one.
    if _CONCATENATION.match(value):
        return None
    return assignment.span("quoted") if is_secret_value(name_kind, value) else None


def _confirm_unquoted_value(
    text: bytes, name_start: int, name_kind: SecretNameKind, assignment: re.Match[bytes]
) -> ByteRange | None:
    """Return the range of an unquoted value, or None if it is code, a variable name or not a secret."""
    start, end = assignment.span("bare")
    name = text[name_start : assignment.start()]
    operator = assignment["sign"]
    is_entire_line = bool(
        _LINE_START.search(text, max(0, name_start - 40), name_start)
        and _LINE_END.match(text, end)
        and text[end - 1] not in b",;)]"
    )
    if not is_entire_line or operator == b">":
        terminator = _ARGUMENT_END.search(text, start, end)
        end = start + len(text[start : terminator.start() if terminator else end].rstrip(b".:?"))
    value = text[start:end]
    is_env_variable = name.isupper() and operator == b"="
    is_in_url = text.endswith((b"?", b"&", b";"), 0, name_start) and operator == b"="
    is_code = is_attribute_access(value) or (operator != b">" and _CODE_EXPRESSION.fullmatch(assignment["bare"]))
    if value.startswith(b"-") or (is_code and not (is_env_variable and is_entire_line)):
        return None
    # In these contexts the value is a literal, even if it looks like a variable name.
    if operator == b" ":
        is_literal = _is_option_argument(value, text, end)
    else:
        is_delimited = is_entire_line or (operator == b"=" and _PROSE_CONTINUATION.match(text, end))
        is_literal = (
            is_in_url
            or (is_env_variable and (is_entire_line or not value.isupper()))
            or name.startswith(b"--")
            or operator == b">"
            or (b"**" in operator and value.islower() and bool(_LINE_END.match(text, end)))
            or (
                name_kind is SecretNameKind.PASSWORD
                and _is_plain_password_literal(text, name_start, operator, start, end)
            )
            or (is_entire_line and _is_ini_value(text, name_start, operator, value))
            or bool(is_delimited and _is_config_value(name_kind, operator, value))
        )
    if name_kind is SecretNameKind.PIN:
        is_literal = operator != b" = " or is_entire_line
    if not is_literal and _may_be_variable_name(value):
        return None
    if not is_secret_value(_promote_name_kind(name_kind, name, value, is_in_url), value):
        return None
    # Extend a value that the lookahead limit has truncated.
    remainder = _VALUE_REMAINDER.match(text, end) if end == assignment.endpos else None
    return start, remainder.end() if remainder else end


def _promote_name_kind(name_kind: SecretNameKind, name: bytes, value: bytes, is_in_url: bool) -> SecretNameKind:
    """Return the next stronger kind for a weak name that is uppercase or, for `key`, a URL parameter."""
    if name.isupper() and name_kind is SecretNameKind.QUALIFIED and len(value) > 6 and is_plain_password(value):
        return SecretNameKind.CREDENTIAL
    is_weak_variable = name.isupper() and name_kind in (SecretNameKind.TOKEN, SecretNameKind.KEY)
    if is_weak_variable and is_strong_password(value.rpartition(b":")[2]):
        return SecretNameKind.CREDENTIAL
    if (
        name_kind is SecretNameKind.TOKEN
        and name.endswith(b"TOKEN")
        and not (is_wordlike(value) or _VARIABLE_NAME.fullmatch(value))
    ):
        return SecretNameKind.CREDENTIAL
    return SecretNameKind.TOKEN if name_kind is SecretNameKind.KEY and (is_in_url or name.isupper()) else name_kind


def _is_option_argument(value: bytes, text: bytes, end: int) -> bool:
    """Return True for `--password swordfish -v`, and False for `the --password option`."""
    ends_command = _LINE_END.match(text, end) and not _DOCUMENTATION_WORD.fullmatch(value)
    return value.islower() and bool(ends_command or text.startswith(b" -", end))


def _is_plain_password_literal(text: bytes, name_start: int, operator: bytes, start: int, end: int) -> bool:
    """Return whether the value is a plain word in a command or a message, where it cannot be a variable."""
    line_prefix = text[max(0, name_start - 200) : name_start].rpartition(b"\n")[2]
    if not is_plain_password(text[start:end]) or b"(" in line_prefix or line_prefix.isspace():
        return False
    if operator == b"=":
        return not re.match(rb",\s|\)", text[end : end + 2])
    return operator in (b": ", b" := ", b" is ") and bool(_CLAUSE_END.match(text, end))


def _is_ini_value(text: bytes, name_start: int, operator: bytes, value: bytes) -> bool:
    """Return True for `password = swordfish` under a section header. Elsewhere, that line is probably code."""
    is_plain_word = operator.strip() == b"=" and _PLAIN_WORD.fullmatch(value)
    return bool(is_plain_word and _INI_SECTION.search(text, max(0, name_start - _MAX_INI_SECTION_BYTES), name_start))


def _is_config_value(name_kind: SecretNameKind, operator: bytes, value: bytes) -> bool:
    """Return True for `password: swordfish`, and False for `password: SecretStr` and `password=db_password`."""
    word_pattern = _PLAIN_WORD_BY_OPERATOR.get(operator)
    if not (word_pattern and word_pattern.fullmatch(value)):
        return False
    return name_kind <= SecretNameKind.CREDENTIAL and not value.lower().endswith((b"pwd", b"passwd", b"secret"))


def _may_be_variable_name(value: bytes) -> bool:
    return not looks_random(value) and bool(is_wordlike(value) or _VARIABLE_NAME.fullmatch(value))


def _confirm_env_line(text: bytes, start: int, end: int) -> ByteRange | None:
    """Confirm a `NAME=value` line. It is not code, so the value may be a plain word or contain any punctuation."""
    name, _, value = text[start:end].partition(b"=")
    name_kind = classify_field_name(name)
    if value[:1] in b"\"'":
        value, closing_quote, _ = value[1:].partition(value[:1])
        start += 1
        if not closing_quote:
            return None
    elif not _LINE_END.match(text, end) or (value.endswith((b")", b"]", b",")) and _CODE_EXPRESSION.fullmatch(value)):
        return None
    if name_kind is SecretNameKind.TOKEN and (name.endswith(b"TOKEN") or (value.isalnum() and len(value) >= 12)):
        name_kind = SecretNameKind.CREDENTIAL
    if name_kind is SecretNameKind.KEY and looks_like_password(value):
        name_kind = SecretNameKind.TOKEN
    if not name_kind or value.endswith(b",") or not is_secret_value(name_kind, value):
        return None
    start += len(name) + 1
    return start, start + len(value)


ASSIGNMENT_RULES = (
    # DB_PASSWORD=value
    SecretRule(
        GENERIC_SECRET_KIND,
        rf"(?:^|[\n\t]|export )({_ENV_NAME}={_ENV_VALUE})",
        _confirm_env_line,
        prefilter_pattern=rf"{_ENV_NAME}=\S",
    ),
    # password = "value"
    SecretRule(
        GENERIC_SECRET_KIND,
        rf"{_STRONG_NAME}(?:{_OPERATOR}(?:{_OPENING_QUOTE}|{_NON_IDENTIFIER_VALUE})"
        rf"|(?:{_CONFIG_OPERATOR}|:\*\* |\*\*: ){_WORD_VALUE}| += [a-z-]+(?:{LINE_BREAK}|$|{QUOTE})"
        rf"|=[A-Za-z]+(?: |,\w)| (?::=|is) [a-z-]{{6}})",
        _confirm_assignment,
    ),
    # token: a1b2c3d4e5f6
    SecretRule(
        GENERIC_SECRET_KIND, rf"{_WEAK_NAME}(?:{_OPERATOR}(?:{_OPENING_QUOTE})?{_GENERATED_VALUE})", _confirm_assignment
    ),
    # pin: 4821
    SecretRule(GENERIC_SECRET_KIND, rf"({NUMBER_KEYWORD}){_OPERATOR}(?:{QUOTE})?[0-9]{{3}}", _confirm_assignment),
    # --password value
    SecretRule(
        GENERIC_SECRET_KIND,
        rf"--[\w-]*?((?:{COMMON_KEYWORD}\w*|pass|pw|key|auth|pat|credentials?)) [^\s-]",
        _confirm_assignment,
    ),
)
