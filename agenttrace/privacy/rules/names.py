"""The names that indicate a secret: RE2 fragments that find them, and their classification."""

import re
from enum import IntEnum, auto
from functools import lru_cache

from agenttrace.privacy.rules.base import build_non_ascii_pattern


class SecretNameKind(IntEnum):
    """How strongly a field's name indicates that its value is a secret. Members are ordered strongest first."""

    PASSWORD = auto()
    """Even a few plain words count as a secret."""
    CREDENTIAL = auto()
    """For example `api_key`, `client_secret` or `access_token`."""
    QUALIFIED = auto()
    """A password or credential name with a plural or an unknown suffix. The value must look like a password."""
    TOKEN = auto()
    """For example `token` or `stripe_key`. The value is a secret only if it looks generated."""
    KEY = auto()
    """The name `key` by itself, or a token name with an unknown suffix. The value is rarely a secret."""
    PIN = auto()
    """A PIN or a card's security code. The value is a few digits."""
    SSN = auto()
    """The value must be a US Social Security number."""


_PASSWORD_WORDS = (
    r"pass(?:word|wd|phrase|code|wort|ord)|kennwort|contrasena|senha|mot[-_ ]?de[-_ ]?passe|wachtwoord|haslo|losenord"
    r"|salasana|adgangskode|parola?|sifre|jelszo|heslo|sandi|mat_?khau|requirepass|masterauth"
    r"|palavra[-_ ]?(?:passe|chave)|contrasenya|lozinka|geslo|slaptazodis|zugangscode|nenosiri"
    r"|passw\b|pswd|passwrd|psw\b"
    r"|(?:store|key|ssh|db|auth|admin|user|root|ftp|smtp|mail|sql|ldap|redis|wifi|vpn)pass"
    r"|rootpw|bindpw"
    r"|mnemonic|(?:seed|recovery)[-_ ]?phrase"
)
_NON_ASCII_PASSWORD_WORDS = (
    *("密码", "密碼", "口令", "パスワード", "비밀번호", "암호"),
    *("пароль", "contraseña", "hasło", "lösenord", "şifre", "jelszó", "κωδικός", "סיסמה", "mật khẩu"),
    *("รหัสผ่าน", "كلمة المرور", "كلمة السر", "رمز عبور", "पासवर्ड", "parolă", "暗証番号", "패스워드", "비번"),
)
_CREDENTIAL_WORDS = (
    r"secret[oa]?|key_base|segredo|geheimnis|(?:t?otp|mfa|2fa)[-_ ]?(?:seed|key)|(?:recovery|backup)[-_ ]?code"
    r"|(?:api|access|secret|private|signing|encryption|master|account|subscription|license|auth|app"
    r"|shared|hmac|unseal)[-_.]?key"
    r"|(?:api|access|auth|refresh|bearer|bot|session|security|private|secret)[-_.]?token"
)
_NON_ASCII_CREDENTIAL_WORDS = (
    "clé API",
    "Clé API",
    "clé secrète",
    "ключ API",
    "Ключ API",
    "密钥",
    "秘钥",
    "令牌",
    "金鑰",
    "シークレット",
)
_TOKEN_WORDS = (
    r"token|credential|clave|chave|chiave|sleutel|klucz|nyckel|anahtar|schluessel|jeton"
    r"|tkn|apitok|_hmac|sessid|sessionid|_salt|_cookie|pepper|sonar[._]login"
)
_NON_ASCII_TOKEN_WORDS = ("ключ", "токен", "schlüssel", "トークン", "キー", "토큰", "clé", "khóa", "anahtarı")
_PIN_WORDS = r"pin(?:[-_ ]?code)?|cv[vc]2?|otp(?:[-_ ]?code)?|(?:one[-_ ]time|verification|security)[-_ ]?code"
_SSN_WORDS = r"ssn|social[-_ ]?security(?:[-_ ]?(?:number|no))?"

# A strong keyword implies a secret by itself. A weak one also needs a value that looks generated.
_LONG_KEYWORD = (
    rf"(?i:{_PASSWORD_WORDS}|{_CREDENTIAL_WORDS}|api key)"
    rf"|{build_non_ascii_pattern(*_NON_ASCII_PASSWORD_WORDS, *_NON_ASCII_CREDENTIAL_WORDS)}"
)
_SPECIFIC_KEYWORD = rf"{_LONG_KEYWORD}|(?i:[_-](?:pass|psk|mdp|pw)|pwd)"
STRONG_KEYWORD = rf"(?:{_SPECIFIC_KEYWORD}|(?:\b|\\n)(?i:pass|psk|mdp|pw)|[a-z]P(?:w|ass))"
WEAK_KEYWORD = (
    rf"(?:(?i:key|auth|creds|[_-](?:pat|tok)|(?:\b|_|\\n)sk|appid|{_TOKEN_WORDS})|PAT"
    rf"|{build_non_ascii_pattern(*_NON_ASCII_TOKEN_WORDS)})"
)
NUMBER_KEYWORD = rf"(?:(?:\b|_|\\[nt])(?i:{_PIN_WORDS}|{_SSN_WORDS})|[a-z](?:Pin|Ssn|SSN))"
NAME_SUFFIX = r"[sS]?[0-9]*(?:[_-][\w-]*|[A-Z][a-z]\w*)?"
# Layouts without an operator use these names. They exclude `pass`, `key` and `auth`, which are too frequent in code.
# They also exclude `tokens` and `tokenCount`, which are in every reply.
SPECIFIC_NAME = (
    rf"(?:(?:{_SPECIFIC_KEYWORD}|(?i:credential)|_PAT|_KEY){NAME_SUFFIX}"
    rf"|TOKEN_\w+|(?:TOKENS?|[tT]oken|\b(?:pw|PW)|(?:[A-Za-z][ -]|ary)Key)\b|{NUMBER_KEYWORD})"
)
COMMON_KEYWORD = r"(?i:passw|passph|[_-]pass|pwd|secret|token|(?:api|access|private)[-_ ]?key)"
"""A small subset of the keywords, for patterns that cannot share the prefilter's copy of `SPECIFIC_NAME`."""

LOGIN_KEYWORD = (
    r"(?:[lL]og(?:ged)? ?[iIoO]n|[sS]ign[ _-]?[iI]n|[aA]uthenticat|[cC]red(?:ential|s)"
    r"|bind(?:_s)?\(|[cC]onnect\(|[bB]asic_?[aA]uth|create_(?:super)?user\()"
)
"""Words that do not name a secret, but that a user name and a password often follow."""

LABEL_FIELDS = (
    r"(?:[nN]ame|[kK]ey|[iI]d|[lL]abel|[fF]ield|[sS]elector|element|locator|target|placeholder"
    r"|[tT]ype|[qQ]uestion|[pP]rompt|[tT]itle|[sS]etting|[pP]roperty|[oO]ption|param|attribute|header|variable|path|\bk)"
)
"""The endings of the fields whose value can be the name of a sibling's value."""
VALUE_FIELDS = r"(?i:[a-z]{0,12}[_-]?value|val|v|text|input|default|old|new|before|after)"
PROPERTY_WORDS = (
    r"ids?|name|file|path|hash\w*|policy|version|expir\w+|error|stored|saved|written|sent|added|belongs"
    r"|fingerprint|prefix|ending|manager|failed|invalid|commit|request|trace|accessor|sha\d*|digest|checksum|etag|uuid"
    r"|ticket|issue|branch|pod|arn|revision|serial|job|build|public|thumbprint|ref|kid|jti"
)
"""After these words, a text is about a property of a secret, its owner or its location."""
SESSION_COOKIE = r"(?i:sess(?:ion)?(?:_?id)?|[._]sid|\bsid|jwt)"
SENSITIVE_FLAG = r"(?i:sensitive|secret|secured|masked)"
PUBLIC_SECRET_ENTRY = re.compile(
    rb"(?i)(?:user(?:name)?|host(?:name)?|port|namespace|database|name|region|env|\.crt|\.pub|_id|-id)\Z"
)
"""The keys of a Kubernetes Secret whose values are not confidential."""
ANY_KEYWORD = (
    rf"{_LONG_KEYWORD}|{LOGIN_KEYWORD}|TOKEN|_KEY|_PAT(?:\b|_)|[_-](?:PASS|pass|PW)_"
    r"|(?i:token\b|credential|--(?:key|auth|pat|pass|pw) )"
    # Without the character that follows them, the short keywords would occur in every base64 image.
    rf"|(?:(?i:[_-]pass|psk|mdp|pwd?|ssn|cv[vc]|otp|-key)|(?:\b|_|\\[nt])(?i:pin)|Pin|(?: |ary)Key|key[0-9])[0-9]?"
    r"""(?:[ \t\r\n"':=>,;|<(*\]]|\\+["nrt]|_[a-zA-Z]{2})"""
    r"""|(?i:social[-_ ]?security|pin-?code|(?:time|verification|security)[-_ ]?code)|SecureString"""
    r"""|(?i:pass)(?:\\*["'])? *[:=>|,]"""
)
"""Occurs in any text that `SPECIFIC_NAME` or the strong, common or login keywords match with their context."""

_NAME_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|\W+")


def _convert_to_snake_case(name: str) -> str:
    return _NAME_WORD_BOUNDARY.sub("_", name).lower().strip("_")


_KEYWORDS_BY_KIND = {
    SecretNameKind.PASSWORD: "|".join(
        [
            _PASSWORD_WORDS,
            "(?:^|_)(?:pw|psk|mdp)|(?<!^old)pwd|_pass",
            *map(_convert_to_snake_case, _NON_ASCII_PASSWORD_WORDS),
        ]
    ),
    # `pass` by itself is a test result as often as it is a password.
    SecretNameKind.CREDENTIAL: "|".join(
        [
            _CREDENTIAL_WORDS,
            "^pass$|(?:clave|chave)_(?:de_)?api",
            *map(_convert_to_snake_case, _NON_ASCII_CREDENTIAL_WORDS),
        ]
    ),
    SecretNameKind.TOKEN: "|".join(
        [_TOKEN_WORDS, "credentials|_key|_sk|(?:^|_)(?:auth|creds|pat|tok|appid)", *_NON_ASCII_TOKEN_WORDS]
    ),
    SecretNameKind.KEY: r"^(?:key|sk)",
    SecretNameKind.PIN: rf"(?:^|_)(?:{_PIN_WORDS})",
    SecretNameKind.SSN: rf"(?:^|_)(?:{_SSN_WORDS})",
}
_SUFFIXED_KINDS = {
    SecretNameKind.PASSWORD: SecretNameKind.QUALIFIED,
    SecretNameKind.CREDENTIAL: SecretNameKind.QUALIFIED,
    SecretNameKind.TOKEN: SecretNameKind.KEY,
}
# These suffixes select one of several secrets, or an encoding, and do not change what the value is.
_NEUTRAL_SUFFIX = (
    r"(?:_?\d++|_(?:prod|production|prd|live|stag(?:e|ing)|stg|dev|development|test|qa|uat|sandbox|local|ci|old|new"
    r"|current|previous|prev|primary|secondary|backup|replica|admin|root|db|ro|rw|readonly|eu|us|v\d++|b64|base64|hex"
    r"|raw|plain|plaintext|value|string|data|confirm|confirmation))*$"
)
# With these suffixes, the value describes a secret instead of being one.
_METADATA_SUFFIX = (
    r"_(?:file|filename|path|dir|name|id|arn|ref|url|uri|endpoint|host|type|kind|len|length|size|min|max|count|limit"
    r"|policy|regex|pattern|format|prefix|suffix|header|field|label|hint|prompt|placeholder|message|msg|error|text|help"
    r"|title|description|env|var|version|algorithm|alg|algo|method|mode|scheme|encoding|encryption|hash|hasher|digest"
    r"|sha\d*|fingerprint|checksum|ttl|timeout|expiry|expires?|expiration|lifetime|age|at|date|time|changed|updated"
    r"|rotation|enabled|required|provider|backend|class|store|manager|engine|source|location|region|user|username"
    r"|owner|email|command|cmd|template|form|input|selector|validator|strength|rule|scope|usage|status|last|index"
    r"|address|alias|param|rate|vault|mount|chars|issuer|audience)s?\d*(?:_|$)"
)
_NON_SECRET_NAME = (
    r"(?:^|_)(?:pub|public|publishable|cache|idempotency|page|next|continuation|pagination|sync|cursor|sort"
    r"|partition|foreign|object|s3|routing|row|dedup|unique|lookup|socket|span|trace|bos|eos|pad|unk|host|site|gpg"
    r"|client_request|cancellation)_?(?:key|token)s?(?:_|$)"
    r"|(?:^|_)(?:first|second|single|multi|forward|backward|render|compiler|one|two|per|low|high|must|should|proxy"
    r"|fastcgi|uwsgi|grpc|boarding|tests?)_pass$|^(?:no|ask|prompt|without)_passw(?:or)?d$"
    r"|(?:existing|pull|tls)_secrets?$|(?:gpio|led|version)_pin$|^set_cookie$|^[a-z]{2}_sk$"
)
_MAX_NAME_BYTES = 80
_WIDGET_SUFFIX = re.compile(rb"(?i)(?:[\W_]*+(?:input|field|text ?box|box|text|entry|required))*+[^\w\x80-\xff]*+\Z")
_PASSWORD_CAPTION = re.compile("|".join([_PASSWORD_WORDS, *_NON_ASCII_PASSWORD_WORDS]))
_SESSION_COOKIE_NAME = re.compile(rf"{SESSION_COOKIE}\Z".encode())


def classify_field_name(name: bytes) -> SecretNameKind | None:
    """Return the kind of secret that `name` indicates, or None if it indicates none."""
    return _classify_short_name(name[-_MAX_NAME_BYTES:])


@lru_cache(1024)
def _classify_short_name(name: bytes) -> SecretNameKind | None:
    snake_case_name = _convert_to_snake_case(name.decode(errors="replace"))
    if snake_case_name.endswith(("primary_key", "secondary_key")):  # Of a table, or of an Azure resource.
        return SecretNameKind.KEY
    if re.search(_NON_SECRET_NAME, snake_case_name):
        return None
    for kind, keyword in _KEYWORDS_BY_KIND.items():
        if re.search(f"(?:{keyword}){_NEUTRAL_SUFFIX}", snake_case_name):
            return kind
    for kind, suffixed_kind in _SUFFIXED_KINDS.items():
        if match := re.search(rf"(?:{_KEYWORDS_BY_KIND[kind]})s?((?:_[^_]+){{0,3}})$", snake_case_name):
            return None if re.search(_METADATA_SUFFIX, match[1]) else suffixed_kind
    return None


def is_metadata_field(name: bytes) -> bool:
    """Return whether the field `name`, in a record about a secret, describes the secret instead of containing it."""
    snake_case_name = "_" + _convert_to_snake_case(name[-_MAX_NAME_BYTES:].decode(errors="replace"))
    return bool(
        re.search(rf"{_METADATA_SUFFIX}|_(?:{PROPERTY_WORDS}|by|target|key|login|account)(?:_|$)", snake_case_name)
    )


def is_secret_collection(name: bytes) -> bool:
    """Return whether `name` is a plural such as `passwords`, under which any entry may be a secret."""
    return name.lower().endswith((b"passwords", b"secrets", b"keys", b"tokens")) and bool(classify_field_name(name))


def is_password_caption(value: bytes) -> bool:
    """Return whether `value` is just the word for "password" in some language."""
    return bool(_PASSWORD_CAPTION.fullmatch(value.decode(errors="replace").lower()))


def convert_label_to_name(label: bytes) -> bytes:
    """Return the field name that is equivalent to `label`, which may be a selector, a path, a caption or a cookie name.

    Return b"" if `label` does not indicate a secret.
    """
    if len(label) > 2 * _MAX_NAME_BYTES or not (suffix := _WIDGET_SUFFIX.search(label)):
        return b""
    name = label[: suffix.start()]
    if classify_field_name(name) or name.lower().endswith((b"authorization", b"cookie")):
        return name
    return b"token" if _SESSION_COOKIE_NAME.search(name) else b""
