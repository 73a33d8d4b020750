"""Rules for secrets that only whitespace separates from their name: command arguments and configuration directives."""

import re

from agenttrace.privacy.matches import GENERIC_SECRET_KIND, ByteRange
from agenttrace.privacy.rules.base import (
    HORIZONTAL_SPACE,
    LINE_BREAK,
    QUOTE,
    WHITESPACE,
    WORD_START,
    LayoutRule,
    SecretRule,
)
from agenttrace.privacy.rules.heuristics import (
    is_dummy_value,
    is_plain_password,
    is_probable_secret,
    is_secret_name,
    is_secret_value,
)
from agenttrace.privacy.rules.layouts.assignments import find_name_start
from agenttrace.privacy.rules.layouts.lines import LITERAL, get_literal_range
from agenttrace.privacy.rules.names import COMMON_KEYWORD, SPECIFIC_NAME, SecretNameKind, classify_field_name

_WORD = r"[^\s|;&]++"
_SPACE = r"(?:[ \t]|\\\r?\n)++"
_ARGUMENTS = rf"(?:{_SPACE}{_WORD}){{0,16}}?{_SPACE}"
_USER = r"""["']?[\w.@\\/-]*+"""
# For each RE2 pattern of a command, the Python pattern of the text between the command and its password.
_PASSWORD_PREFIXES = {
    r"(?:mysql|mariadb)(?:-?(?:dump|admin|import|check|sh))?|7z[az]?|unrar": rf"{_ARGUMENTS}-p",
    r"sshpass": rf"{_SPACE}-p ?",
    r"(?:docker|podman|buildah|skopeo|oras|registry|az|oc|cf|acr) login|mongo(?:sh|dump|restore|export|import)?|cqlsh"
    r"|twine upload|rabbitmqadmin|security add-\w+-password": rf"{_ARGUMENTS}-p[ =]",
    r"sqlcmd|bcp|[io]sql|tsql|mosquitto_[ps]ub|ipmitool|unzip": rf"{_ARGUMENTS}-P ?",
    r"zip(?: -\w+)* -\w*P": " ",
    r"(?:redis|valkey|keydb)-cli": rf"{_ARGUMENTS}(?:-a|(?i:auth)) ",
    r"[0-9]+> (?:AUTH|auth)": r" (?:\S++ (?=\S))?",
    r"snmp(?:walk|get|set|bulkwalk)": rf"{_ARGUMENTS}-[cAX] (?!public)",
    r"snmp-server community|r[ow]community|isakmp key|(?:tacacs|radius)-server key": r" (?:[07] )?(?!public)",
    r"key-string": r" (?:[07] )?",
    r"nmcli": rf"{_ARGUMENTS}(?:password|wifi-sec\.psk) ",
    r"net use": rf"{_ARGUMENTS}/u(?:ser)?:{_WORD} ",
    r"ACL SETUSER \w+|user \w+ on": rf"{_ARGUMENTS}>",
    r"https? -a": rf" {_USER}:",
    r"[aA][0-9]+ LOGIN": rf" {_WORD} ",
    r"ldap(?:search|add|modify|delete|whoami|passwd)": rf"{_ARGUMENTS}-w ",
    r"ssh-keygen": rf"{_ARGUMENTS}-[NP] ",
    r"openssl": rf"{_ARGUMENTS}(?:-k |-pass\w* [\"']?pass:)",
    r"curl|lftp|etcdctl": rf"{_ARGUMENTS}(?:-[uUa] ?|--(?:proxy-)?user[ =]){_USER}[:,]",
    r"smbclient|rpcclient|smbmap": rf"{_ARGUMENTS}(?:-U ?|--user[ =]){_USER}%",
    r"htpasswd": rf"(?: -\w++)*? -(?:(?=\w*n)(?=\w*b)\w++|(?=\w*b)\w++(?: -\w++)*+ {_WORD}) {_WORD} ",
    r"rabbitmqctl (?:add_user|change_password)|net user|mc alias set \w+ \S+": rf" {_WORD} ",
    r"ConvertTo-SecureString|vault (?:login|operator unseal)": r" (?:-String )?(?!\w+=)",
    r"secrets? (?:set|create)": rf"{_ARGUMENTS}(?:-b|--body|--value)[ =]",
}
_COMMAND_PATTERNS = {
    command: rf"(?:{command}){prefix}{LITERAL}".encode() for command, prefix in _PASSWORD_PREFIXES.items()
}
_COMMAND = "|".join(_PASSWORD_PREFIXES)
_MAX_COMMAND_BYTES = 1000


def _is_password_argument(value: bytes) -> bool:
    return len(value) >= 4 and not (value.startswith((b"-", b"/")) or is_dummy_value(value) or is_secret_name(value))


def _confirm_command(text: bytes, start: int, end: int) -> ByteRange | None:
    """Return the range of the password argument of the command at `start`, or None."""
    pattern = next(
        pattern for command, pattern in _COMMAND_PATTERNS.items() if re.fullmatch(command.encode(), text[start:end])
    )
    if not (match := re.compile(pattern).match(text, start, start + _MAX_COMMAND_BYTES)):
        return None
    start, end = get_literal_range(match)
    return (start, end) if _is_password_argument(text[start:end]) else None


_STDIN_READER = (
    r"\| ?(?:sudo -S|(?:sudo )?chpasswd|(?:sudo )?passwd --stdin|(?:docker|podman|helm registry|gh auth) login|kinit)"
)
_ECHO_ARGUMENT = re.compile(rf"(?:echo|printf) (?:-[ne] |'%s' )?{LITERAL} ?\Z".encode())


def _find_piped_password(text: bytes, min_offset: int, start: int, end: int) -> tuple[list[ByteRange], int]:
    """Find the argument of an `echo` whose output the command at `start` reads as a password."""
    if not (match := _ECHO_ARGUMENT.search(text, max(0, start - 300), start)):
        return [], end
    value_start, value_end = get_literal_range(match)
    if text.endswith(b"chpasswd", start, end):
        value_start = text.find(b":", value_start, value_end) + 1 or value_start
    return [(value_start, value_end)] if _is_password_argument(text[value_start:value_end]) else [], end


_SEPARATED_VALUE = re.compile(rf"[ \t]{{1,80}}(?:(?:to|was|[057]) )?{LITERAL}".encode())
_DEFINITION_PREFIX = re.compile(rb"(?:\b(?:ENV|setx?|setenv|SetEnv|set -\w{1,3}|define)|login \S+|config set)\s+\$?\Z")
_DIRECTIVE = r"requirepass|masterauth|rootpw|bindpw|auth_pass|-(?:src|dest)?(?:store|key)pass"
_DIRECTIVE_NAME = re.compile(_DIRECTIVE.encode())
_NETRC_PREFIX = re.compile(rb"login[ \t]+\S+\s+(?:(?:\S*[0-9][\t:-]|[0-9]+\xe2\x86\x92|\+)\s*)?\Z")
_LINE_START = re.compile(rb"(?:\A|\n|[0-9]\t|[0-9][:-]|\xe2\x86\x92)[ \t+-]*\Z")
_LINE_END = re.compile(rb"[ \t;]*(?:\Z|[\r\n#])")


def _is_directive(text: bytes, name_start: int, name: bytes, argument: re.Match[bytes]) -> bool:
    """Return True for the configuration line `password swordfish`, and False for the message `password expired`."""
    if classify_field_name(name) is not SecretNameKind.PASSWORD or not (
        argument["quote"] or is_plain_password(argument["bare"])
    ):
        return False
    is_compound = name.islower() and b"-" in name and not name.startswith(b"-")
    is_quoted_word = argument["quote"] and is_plain_password(argument["quoted"])
    return bool(
        is_compound
        or is_quoted_word
        or (name != b"Password" and _LINE_START.search(text, max(0, name_start - 40), name_start))
    )


def _confirm_separated_value(text: bytes, keyword_start: int, name_end: int) -> ByteRange | None:
    """Return the range of the secret that follows the name and whitespace, or None."""
    name_start = find_name_start(text, keyword_start)
    name = text[name_start:name_end]
    if not (name_kind := classify_field_name(name)) or not (match := _SEPARATED_VALUE.match(text, name_end)):
        return None
    start, end = get_literal_range(match)
    value = text[start:end]
    if name == b"PASS" and text.rfind(b"USER ", max(0, name_start - 200), name_start) >= 0:  # FTP and POP3
        name_kind = SecretNameKind.PASSWORD
    elif name.lower() == b"pass":
        return None
    if value.startswith((b"-", b"=", b"(", b"#", b"[", b"{", b"|", b"*", b"?")):
        return None
    context_start = max(0, name_start - 80)
    is_literal = _DEFINITION_PREFIX.search(text, context_start, name_start) or (
        (_LINE_END.match(text, match.end()) or name.startswith(b"-"))
        and (
            _DIRECTIVE_NAME.fullmatch(name)
            or _NETRC_PREFIX.search(text, context_start, name_start)
            or _is_directive(text, name_start, name, match)
        )
    )
    if is_literal:
        return (start, end) if is_secret_value(name_kind, value) else None
    if name_kind is SecretNameKind.TOKEN and name.isalpha():
        name_kind = SecretNameKind.KEY  # In prose, `token` and `key` are often followed by an id.
    is_code = not match["quote"] and re.search(rb"[(\[=]|``", value.rstrip(b"="))
    return (start, end) if not is_code and is_probable_secret(name_kind, value) else None


_MIXED_VALUE = r"""[^\s\\(\[{=,"'|]*(?:[0-9]|\w[!@#$%^&*]|[A-Z][a-z]{0,2}[A-Z][a-z]{1,2}[A-Z])"""

COMMAND_RULES = (
    SecretRule(GENERIC_SECRET_KIND, rf"{WORD_START}({_COMMAND}) ", _confirm_command),
    LayoutRule(f"({_STDIN_READER})", _find_piped_password),
    # password hunter2
    SecretRule(
        GENERIC_SECRET_KIND,
        rf"({SPECIFIC_NAME}){HORIZONTAL_SPACE}+(?:(?:to|was|[057]) )?"
        rf"(?:(?:{QUOTE})?{_MIXED_VALUE}|(?:{QUOTE})?[a-z-]{{6,}}(?:{LINE_BREAK}|$|{QUOTE}))",
        _confirm_separated_value,
    ),
    # In these positions, the value can be a plain word.
    SecretRule(
        GENERIC_SECRET_KIND,
        rf"(?:(?:ENV|setx?|[sS]et[eE]nv|set -\w+|define) [\w.$-]*?"
        rf"|login [\w.@-]+{WHITESPACE}+(?:\S+{WHITESPACE}+)?)"
        rf"({COMMON_KEYWORD}\w*){HORIZONTAL_SPACE}",
        _confirm_separated_value,
    ),
    SecretRule(GENERIC_SECRET_KIND, rf"({_DIRECTIVE}){HORIZONTAL_SPACE}", _confirm_separated_value),
    SecretRule(GENERIC_SECRET_KIND, rf"(PASS|PSK|psk) (?:{QUOTE})?{_MIXED_VALUE}", _confirm_separated_value),
)
