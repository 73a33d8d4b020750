"""Heuristics that distinguish secrets from the code, templates and prose that appear next to the same names."""

import re

from agenttrace.privacy.rules.names import SecretNameKind, is_password_caption

_DUMMY_VALUE = re.compile(
    rb"""(?xi) \$[{(].* | \$[a-z_]+ | (?-i:\$[A-Z_][A-Z0-9_]*) | %[sr(].{0,40} | %\w+% | <.*>
    | .*\{\{.* | .*\$\{\w.* | [\w ]*\{[\w.\[\]'"!:]*\}[\w ]*
    | .*(?:\*{3}|\.{3}|xxxx|\xe2\x80\xa6).* | x+ | [^\w\x80-\xff]+ | \[?redacted.* | (?:your|enter|insert)[-_ ].*
    | (?:~|\.{1,2})/.* | /(?:etc|home|run|var|usr|tmp|path|opt|users|dev|work|app|root|mnt|srv)\w*(?:/.*)?
    | [a-z]+://[^@]* | (?:env|os\.environ)[:/.].*
    | none(?::.*)? | null | nil | true | false | undefined | empty | required | optional | default | hidden | unset
    | (?:str | string | bytes | text | bool | boolean | integer | number | object | unknown | callable) [?!]?
    | pass | passed | fail | failed | include | omit | reset | submit | show
    | obligatori[ao] | obligatoire | erforderlich | requerid[ao]
    | on_create | always | never | inherit | enabled | disabled | n/a | not[ ]set | masked
    | [~^=v]*[0-9]{1,2}\.[0-9]{1,3}\.[0-9]{1,3} | @Microsoft\.KeyVault.* | (?:vault|secrets?|ssm|file|ref\+\w+):.*
    | !vault.* | ENC[(\[].* | \}.*
    | [(\[] (?:sensitive|known[ ]after|hidden|masked|filtered|not[ ]set|none|null|empty) [\w ]* [)\]]
    | (?:var)?char(?:acter)? (?:[ ]varying)? \(\d+\) | \$\(.* | \#\{.* | arn:aws.* | (?:\xe2\x80\xa2|\xe2\x97\x8f)+"""
)
_SECRET_NAME = re.compile(
    rb"""(?x) [A-Z_]*(?:PASSWORD|SECRET|TOKEN|KEY)[A-Z_]* | \w*(?:Public|Private)Key
    | (?i: (?:(?:new|old|current|user|client|api|access|auth|refresh|x-api|x-auth)[-_]?)?
           (?:password|passwd|passphrase|(?<=.)secret|token|key) ):?
    | (?:[A-Za-z_-]+/)+ [A-Za-z_-]* (?i:password|secret|token|[_-]key) [A-Za-z_-]*
    | (?!.*(?:secret|test|dev|my))(?:[a-z]+-){1,3}
      (?:api-key|api-token|db-password|credentials|tls) (?:-(?:prod|staging|dev|v[0-9]))?"""
)
_SECRET_KEYWORD = re.compile(rb"(?i)pass(?:word|wd|phrase)|secret|token|key|pwd|credential")
_CJK_TEXT = re.compile(rb"(?:[\xe3-\xef][\x80-\xbf]{2}){2}")
_SENTENCE = re.compile(rb"[A-Z\s].* .*|.*[:.?,\s]|[^ ]*[,:] .*")
_LETTERS_AND_SEPARATORS = re.compile(rb"[A-Za-z_.:/-]+")
_LOWERCASE_IDENTIFIER = re.compile(rb"[a-z0-9]+(?:[-_./: ][a-z0-9]+){2,}|[a-z]+[-_. ][0-9]{1,2}[a-z]?")
_LONG_SINGLE_CASE_RUN = re.compile(rb"[a-z]{20,}|[A-Z]{20,}")
_COMPACT_DATE = re.compile(rb"20[0-9]{2}[01][0-9][0-3][0-9]")
_CHARACTER_CLASS_RUN = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_ALPHANUMERIC_RUN = re.compile(rb"[A-Za-z0-9]+")
_TOKEN_CHARACTERS = re.compile(rb"[\w+/=.~|:!@#$%^&*-]+")
_HEX_ID = re.compile(rb"[0-9a-f-]+|[0-9A-F-]+")
_ATTRIBUTE_ACCESS = re.compile(rb"[*&!]*(?:[A-Za-z_$]+|[a-z]{1,8}[0-9]+)(?:(?:\??\.|->|::)[A-Za-z_$]\w{0,30}+)+!?")
NUMBERED_WORD = re.compile(rb"[a-z_]+[0-9]")
"""For example `address1`. In a list, such a word is more likely a field's name than a password."""
SSN_PATTERN = re.compile(rb"(?!000|666)[0-9]{3}([- ]?)(?!00)[0-9]{2}\1(?!0000)[0-9]{4}")
_DOTTED_PASSWORD = re.compile(rb"(?:[A-Z][a-z]++\.){1,3}(?:[A-Z][a-z]++)?[0-9]{1,4}")
_HYPHENATED_PASSPHRASE = re.compile(rb"[a-z]{3,}+(?:-[a-z]{3,}+){1,6}-(?:[a-z]{3,}|[0-9]{1,4})")
_GENERATED_ID = re.compile(
    rb"""(?x) [0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}
    | (?:req|usr|user|cus|acct|org|msg|evt|call|toolu|sess)_.*
    | [\w.-]*/[a-z._-]{3,}[/.].* | .*@[\w-]+\.[a-z].* | sha\d+[-:].*
    | [a-z-]+(?:-[a-z0-9]{5,10}){1,2} | \d{4}-\d\d-\d\d.*"""
)
_STRONG_PASSWORD = re.compile(
    rb"""(?x) (?=.*[0-9]|.*[A-Z].*[!$]) [^/]*[!@#$%^&*][^/]* | [A-Za-z]{4,}[0-9]{2,4}
    | (?=.*[A-Z]) [A-Za-z]+[0-9]+[a-z][A-Za-z0-9]*
    | (?=.*[A-Z][a-z]) (?:[A-Za-z][a-z0-9]++[._+-]){1,4}(?:[A-Za-z][a-z]++)?[0-9]{1,4}"""
)
_MESSAGE_WORD = re.compile(
    rb"""(?x) \w*(?:ed|ing|ion|ment|ity|able|ible|ive|ory|ent|ous|ly|al|s) | chosen | forgotten | shown | taken | stolen
    | \w*(?:passw|pwd|secret|token|value|keyword)\w* | \w*pass
    | reset | change | policy | field | manager | input | mismatch | (?:in)?correct | (?:in)?valid
    | error | here | length | strength | hash
    | recovery | prompt | form | check | expiry | history | only | again | wrong | failure | match
    | update | file | auth | sent | okay | login | blank | weak | strong | (?:in)?secure | (?:un)?known | given | short
    | long | random | simple | (?:un)?safe | necessary | temporary | important | complex | unique | private | written
    | plain\w* | clear\w* | (?:var)?char | integer | below | above | inside | within | through | success\w* | new\w*"""
)
_PLAIN_WORDS = re.compile(rb"[a-z]{5,30}+(?:-[a-z]++){0,6}")
_PASSWORD_SYMBOL = re.compile(rb"[A-Za-z0-9][!@#$%^&*+?~]|[!@#$%^&][A-Za-z0-9]")
_TECHNICAL_TERM = re.compile(
    rb"""(?xi) (?:scram-|hmac-?|pbkdf2[-_])? (?:sha|md|aes|rsa|utf|base|argon|pbkdf|ed|[hre]s|u?int|float|oauth|x|v|wpa)
      -?[0-9][0-9.]*(?:id|-[a-z]{3})? | [0-9.]+-?[a-z]{1,7} | [a-z]+[?*] | [a-z_.]+[(\[<].*[)\]>]
    | .*\.[a-z]{2,4}(?::\d+)* | [0-9]{4}-[0-9]{2}-[0-9]{2}.*
    | .* (?: \(\?[:=!<P] | \[\^ | (?:a-z|0-9)[\w-]*\] ) .*  # A regular expression"""
)


def is_dummy_value(value: bytes) -> bool:
    """Return whether `value` is a template, a reference, a type name or a similar substitute for a secret."""
    return len(value) <= 200 and bool(_DUMMY_VALUE.fullmatch(value))


def is_secret_name(value: bytes) -> bool:
    """Return whether `value` only names a secret, as in `"password": "password"` or `API_KEY = "OPENAI_API_KEY"`."""
    return len(value) <= 60 and bool(_SECRET_NAME.fullmatch(value) or is_password_caption(value))


def is_attribute_access(value: bytes) -> bool:
    """Return whether `value` is an expression such as `args.password`, and not a random token that contains dots."""
    return bool(_ATTRIBUTE_ACCESS.fullmatch(value)) and not all(map(looks_random, value.split(b".")[1:] or [b""]))


def is_wordlike(value: bytes) -> bool:
    return bool(_LETTERS_AND_SEPARATORS.fullmatch(value)) and not looks_random(value)


def looks_random(value: bytes) -> bool:
    """Return whether `value` alternates between lowercase, uppercase and digits more often than identifiers do."""
    sample = value[:200]
    if len(sample) < 12 or not _TOKEN_CHARACTERS.fullmatch(sample):
        return False
    runs = _CHARACTER_CLASS_RUN.findall(sample)
    transition_count = len(runs) - len(_ALPHANUMERIC_RUN.findall(sample))
    return transition_count >= 4 and sum(map(len, runs)) < 3.4 * len(runs)


def has_letters_and_digits(value: bytes) -> bool:
    return bool(re.search(rb"[0-9]", value) and re.search(rb"[A-Za-z]", value))


def is_secret_value(name_kind: SecretNameKind, value: bytes) -> bool:
    """Return whether `value`, which is known to be a literal, is a secret under a name of `name_kind`."""
    if name_kind is SecretNameKind.PIN:
        return value.isdigit() and 3 <= len(value) <= 8
    if name_kind is SecretNameKind.SSN:
        return bool(SSN_PATTERN.fullmatch(value))
    if len(value) < 4 or is_dummy_value(value) or is_secret_name(value):
        return False
    if name_kind is SecretNameKind.KEY:
        return len(value) >= 20 and looks_random(value) and not _HEX_ID.fullmatch(value) and b"." not in value
    if name_kind is SecretNameKind.QUALIFIED:
        return looks_like_password(value)
    if name_kind is SecretNameKind.TOKEN:
        return looks_random(value) or has_generated_part(value)
    if b"\n" in value or (_CJK_TEXT.search(value) and not re.search(rb"[0-9]{3}", value)):
        return False
    if b" " in value:
        return all(map(looks_random, value.split())) or (name_kind is SecretNameKind.PASSWORD and _is_passphrase(value))
    return name_kind is SecretNameKind.PASSWORD or len(value) >= 6


def looks_like_password(value: bytes) -> bool:
    """Return whether `value` mixes letters with digits or symbols, and is not an identifier or a technical term."""
    if len(value) < 6 or len(value.split(maxsplit=1)) > 1 or is_dummy_value(value) or _CJK_TEXT.search(value):
        return False
    if looks_random(value):
        return True
    if _DOTTED_PASSWORD.fullmatch(value):
        return True
    if _TECHNICAL_TERM.fullmatch(value[:200]) or is_attribute_access(value):
        return False
    if _LOWERCASE_IDENTIFIER.fullmatch(value):
        return has_generated_part(value)
    return has_letters_and_digits(value) or bool(_PASSWORD_SYMBOL.search(value))


def is_probable_secret(name_kind: SecretNameKind, value: bytes) -> bool:
    """Return whether `value` is a secret in a position where it could also be prose, a type or another name."""
    if name_kind is SecretNameKind.PASSWORD and _HYPHENATED_PASSPHRASE.fullmatch(value):
        return not (_SECRET_KEYWORD.search(value) or is_dummy_value(value))
    return is_secret_value(max(name_kind, SecretNameKind.QUALIFIED), value)


def is_plain_password(value: bytes) -> bool:
    """Return whether `value` is a lowercase word that messages and code do not typically use next to "password"."""
    return bool(_PLAIN_WORDS.fullmatch(value)) and not (_MESSAGE_WORD.fullmatch(value) or is_dummy_value(value))


def is_generated_key(value: bytes) -> bool:
    """Return whether `value` is long and random, and is not a UUID, a path or an id with a type prefix."""
    return (
        len(value) >= 20 and looks_random(value) and not (_GENERATED_ID.fullmatch(value[:200]) or is_dummy_value(value))
    )


def is_strong_password(value: bytes) -> bool:
    """Return whether `value` is unlikely to be anything but a password or a key, with little help from its context."""
    if len(value) < 8 or _GENERATED_ID.fullmatch(value[:200]) or not looks_like_password(value):
        return False
    return looks_random(value) or bool(_STRONG_PASSWORD.fullmatch(value[:64]))


def is_distinctive_secret(value: bytes) -> bool:
    """Return whether the secret `value` can be masked wherever it occurs.

    This is false for values such as `postgres` and `gpt-4o-mini`, which also have ordinary meanings.
    """
    if not 8 <= len(value) <= 512 or value.isdigit() or is_wordlike(value.replace(b" ", b"")):
        return False
    return not _LOWERCASE_IDENTIFIER.fullmatch(value) or looks_random(value) or has_generated_part(value)


def has_generated_part(value: bytes) -> bool:
    """Return True for `tok_abc123def`, and False for `cache_write_5m` and `uploads/2024/a.png`."""
    if len(value) < 10 or not _TOKEN_CHARACTERS.fullmatch(value) or b"/" in value or b":" in value:
        return False
    if _LONG_SINGLE_CASE_RUN.fullmatch(value):
        return True
    runs = _ALPHANUMERIC_RUN.findall(value)
    has_generated_run = any(len(run) >= 6 and not (run.isalpha() or _COMPACT_DATE.fullmatch(run)) for run in runs)
    return has_generated_run and has_letters_and_digits(value) and not is_attribute_access(value)


def _is_passphrase(value: bytes) -> bool:
    """Return whether `value`, which contains spaces, is a passphrase and not a description or a prompt."""
    if len(value) > 250:
        return False
    if has_letters_and_digits(value) and value.count(b" ") < 3:
        return True
    return not (_SECRET_KEYWORD.search(value) or _SENTENCE.fullmatch(value))
