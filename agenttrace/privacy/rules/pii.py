"""Rules for personal data: email addresses, IBANs, and phone, payment card, US and Chinese identity numbers."""

import re
from functools import lru_cache

from agenttrace.privacy.matches import GENERIC_SECRET_KIND, ByteRange
from agenttrace.privacy.patterns import ESCAPE_SEQUENCE
from agenttrace.privacy.rules.base import WORD_START, SecretRule
from agenttrace.privacy.rules.heuristics import SSN_PATTERN

_AT_DOMAIN = r"(?:@|%40)(?:[A-Za-z0-9][A-Za-z0-9-]*\.)+[A-Za-z]{2,}"
_LOCAL_PART_CHAR = r"[\w.+-]|%2[Bb]|\xc3[\x80-\xbf]"
_ESCAPE_SUFFIX = re.compile(
    rb"(?<=\\)(?:[nrt]|u[0-9a-fA-F]{4}|x[0-9a-f]{2})|(?<=%)[0-9][0-9A-F]|(?<=[\[;])[0-9]*m(?=.)"
)
_ANSI_COLOR_PREFIX = re.compile(rb"(?:\x1b|u001b|033|x1b)\[[0-9;]*\Z")
_EMAIL_PARTS = re.compile(rb"[._+-]*+(.+?)(?:@|%40)(.+)")
_NON_EMAIL_DOMAIN = re.compile(
    rb"""(?x) v?\d+\.[\dx]+\b.* | (?:self|np|torch|tf|jnp)\..* | (?:openssh\.com|libssh\.org)
    | [^.]+\.(?:py|md) | .*\.(?:png|jpe?g|gif|svg|webp|ico|[cm]?js|[jt]sx|ts|s?css|json|ya?ml|toml|txt|html?
        |lock|patch|tgz|gz|whl|service|socket|timer|target|slice|mount|UTF)"""
)
_NON_EMAIL_SUFFIX = re.compile(rb"[0-9_]|(?<!com|org|net|edu|\.cn)\([\w)]|:[/~]")
_URL_USERINFO_PREFIX = re.compile(rb"://[^\s/@\"',;]*\Z")
_DSN_USER_PREFIX = re.compile(rb"\w(?<!mailto):\Z")
_DSN_HOST_SUFFIX = re.compile(rb":[0-9]{2,5}/")


def _confirm_email(text: bytes, start: int, end: int) -> ByteRange | None:
    # The candidate may start with the last characters of an escape sequence, such as the `n` of `\n`.
    escape = _ESCAPE_SUFFIX.match(text, start, end)
    if escape and (text[start - 1] in b"\\%" or _ANSI_COLOR_PREFIX.search(text, max(0, start - 24), start)):
        start = escape.end()
    if not (parts := _EMAIL_PARTS.fullmatch(text, start, end)):
        return None
    local_part, domain = parts.groups()
    if local_part == b"git" or _NON_EMAIL_DOMAIN.fullmatch(domain) or _NON_EMAIL_SUFFIX.match(text, end):
        return None
    if _DSN_USER_PREFIX.search(text, max(0, start - 10), start) and _DSN_HOST_SUFFIX.match(text, end):
        return None
    return None if _URL_USERINFO_PREFIX.search(text, max(0, start - 200), start) else (parts.start(1), end)


# A number must not continue an identifier, a decimal fraction or a longer number.
_NUMBER_START = rf"(?:^|[^\w.]|[^0-9]\.|^\.|(?:{ESCAPE_SEQUENCE})\.?)"
_COMPOUND_PREFIX = re.compile(rb"(?:[0-9a-fA-F]-|[A-Za-z]/|[#$]|\de[+-]?)\Z")
_COMPOUND_SUFFIX = re.compile(rb"[.-][0-9]|-[0-9a-f]{4}|/[A-Za-z]")
_ID_OR_COUNT_LABEL = re.compile(
    r"""(?x) (?: (?i: (?<![a-z])(?:id|ids|ts|order|seed|size|bytes|count|total|offset|length|nonce|inode|hash
    |run|job|build|serial|tracking|invoice|ref|sku|imei)
    | time|stamp ) | [a-z]Id | _at | 单号 ) (?:[\s"'\\:=\#]|：){0,6} \Z""".encode()
)
_PHONE_CONTEXT = re.compile(
    rb"(?i)phone|mobile|(?<![a-z])(?:tel|cell|contact|sms|fax|whatsapp|wechat)(?![a-z])|[\xe4-\xe9][\x80-\xbf]{2}"
)
_MACHINE_OUTPUT = re.compile(
    rb"(?i)\t(?!')|  |[|=]|,[\w/]|\w,\Z|[0-9] \Z|[*^]|[)0-9] ?[-+] \Z|\A [0-9]| /"
    rb"|(?<![a-z])(?:run|job|build|workflow|artifact|pipeline|byte|size|id|total|row)s?\b"
)
_REVERSED_PATH_DATA = re.compile(rb"[-0-9.,\sMLHVCSQTAZmlhvcsqtaz]*+")
_PATH_DATA_START = re.compile(rb"""(?:\bd|points|viewBox|values)\\*["']?[=:] ?\\*["']\Z""")
_PATH_COMMAND = re.compile(rb"(?<![A-Za-z])[MLCQmlcq] ?-?[0-9.]+[ ,-]")
_PRECEDING_NUMBER = re.compile(rb"(?<![\w:-])[0-9.]+ \Z")
_FOLLOWING_NUMBER = re.compile(rb" -?[0-9.]+(?![\w:-])")


def _extract_digits(text: bytes, start: int, end: int) -> bytes:
    return text[start:end].replace(b"(0)", b"").translate(None, b" .-+()")


def _is_standalone(text: bytes, start: int, end: int) -> bool:
    """Return False if the number is part of a longer value, such as a UUID, a path or a float."""
    return not (_COMPOUND_PREFIX.search(text, max(0, start - 3), start) or _COMPOUND_SUFFIX.match(text, end))


def _is_coordinate(text: bytes, start: int, end: int) -> bool:
    """Return whether the number is part of SVG path data, or of a longer list of space-separated numbers."""
    if text[start] in b"+(":
        return False
    path_data = _REVERSED_PATH_DATA.match(text[max(0, start - 200) : start][::-1])
    assert path_data
    path_start = start - path_data.end()
    if _PATH_COMMAND.search(text, path_start, end) or _PATH_DATA_START.search(
        text, max(0, path_start - 16), path_start
    ):
        return True
    return b" " in text[start:end] and bool(
        _PRECEDING_NUMBER.search(text, max(0, start - 12), start) and _FOLLOWING_NUMBER.match(text, end, end + 20)
    )


def _may_be_personal_number(text: bytes, start: int, end: int) -> bool:
    """Return whether the number is standalone and is not an id, a count or a coordinate.

    Unformatted digits are an id or a count if they follow a label such as `size=`, or are a multiple of 1 MiB.
    """
    number = text[start:end]
    if number.isdigit() and (int(number) % 2**20 == 0 or _ID_OR_COUNT_LABEL.search(text, max(0, start - 20), start)):
        return False
    return _is_standalone(text, start, end) and not _is_coordinate(text, start, end)


@lru_cache(1)  # One search per text, instead of one per candidate.
def _mentions_phones(text: bytes) -> bool:
    return bool(_PHONE_CONTEXT.search(text))


def _is_in_machine_output(text: bytes, start: int, end: int) -> bool:
    """Return whether the number's line has columns, or words that accompany ids and sizes."""
    before = text[max(0, start - 40) : start].rpartition(b"\n")[2]
    after = text[end : end + 20].partition(b"\n")[0]
    return bool(_MACHINE_OUTPUT.search(before) or _MACHINE_OUTPUT.search(after))


_INTERNATIONAL_PHONE = r"\+[1-9][0-9]{0,2}[ .-]?(?:\([0-9]{1,4}\)[ .-]?)?[0-9](?:[ .-]?[0-9]){5,12}"
_NORTH_AMERICAN_PHONE = (
    r"(?:1[ .-]?)?\([2-9][0-9]{2}\)[ -]?[0-9]{3}[ .-][0-9]{4}"
    r"|(?:1-)?[2-9][0-9]{2}-[0-9]{3}-[0-9]{4}|(?:1\.)?[2-9][0-9]{2}\.[0-9]{3}\.[0-9]{4}"
)
_CHINESE_MOBILE_PHONE = (
    r"(?:(?:00)?86[ -]?)?1(?:[38][0-9]|4[5-9]|[59][0-35-9]|6[2567]|7[0-8])(?:[0-9]{8}|[ -][0-9]{4}[ -][0-9]{4})"
)
_TRUNK_PREFIX_PHONE = (
    r"0[1-9][0-9]{1,2}-[2-9][0-9]{6,7}|0[1-9][0-9]{1,2}[ -][1-9][0-9]{2,3}[ -][0-9]{4}|07[0-9]{3} [0-9]{6}"
)
_PHONE_NUMBER = f"{_INTERNATIONAL_PHONE}|{_NORTH_AMERICAN_PHONE}|{_CHINESE_MOBILE_PHONE}|{_TRUNK_PREFIX_PHONE}"
_VALID_INTERNATIONAL_DIGITS = re.compile(
    rb"1[2-9][0-9]{9}|7[0-9]{10}|(?:4[39]|62|8[16]|5[2458]|2[3-6]|88)[0-9]{8,11}"
    rb"|(?:2[0-279]|[345][0-9]|6[0-9]|8[245]|9[0-9])[0-9]{8,10}"
)
_DATE_OR_DECIMAL = re.compile(rb"\+(?:[0-9 ]+\.[0-9 ]+|[0-9]{4}-[01][0-9]-[0-3][0-9].*|(?:[0-9]{1,3}\.){3}[0-9]{1,3})")


def _confirm_phone_number(text: bytes, start: int, end: int) -> ByteRange | None:
    if text.startswith(b"+", start):
        # The pattern may have consumed an unrelated number as the last group. Drop groups until the length is valid.
        while not _VALID_INTERNATIONAL_DIGITS.fullmatch(_extract_digits(text, start, end)):
            if (end := text.rfind(b" ", start, end)) < 0:
                return None
        # `+` and ten digits at the start of a line is more likely an added line in a diff.
        is_diff_line = end - start == 11 and text.endswith(b"\n", 0, start)
        if is_diff_line or _DATE_OR_DECIMAL.fullmatch(text, start, end):
            return None
    # Eleven unformatted digits are a Chinese mobile number, but also a CI run id or a size in bytes.
    elif text[start:end].isdigit() and _is_in_machine_output(text, start, end) and not _mentions_phones(text):
        return None
    return (start, end) if _may_be_personal_number(text, start, end) else None


_CARD_NUMBER = (
    r"(?:4[0-9]{3}|5[1-5][0-9]{2}|2[2-7][0-9]{2}|35[2-8][0-9]|6011|6[25][0-9]{2}|64[4-9][0-9])"
    r"(?:[0-9]{12}|(?: [0-9]{4}){3}|(?:-[0-9]{4}){3})"
    r"|62[0-9]{17}|62[0-9]{2}(?: [0-9]{4}){3} [0-9]{3}"
    r"|3[47][0-9]{2}[ -]?[0-9]{6}[ -]?[0-9]{5}|3(?:0[0-5]|[68][0-9])[0-9][ -]?[0-9]{6}[ -]?[0-9]{4}"
)


def _confirm_card_number(text: bytes, start: int, end: int) -> ByteRange | None:
    digits = [int(digit) for digit in _extract_digits(text, start, end).decode()[::-1]]
    luhn_sum = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return (start, end) if luhn_sum % 10 == 0 and _may_be_personal_number(text, start, end) else None


def is_card_number(name: bytes, number: bytes) -> bool:
    """Return whether `number`, the value of the field `name`, is a payment card number."""
    text = b"%b:%b" % (name, number)
    return bool(re.fullmatch(_CARD_NUMBER.encode(), number) and _confirm_card_number(text, len(name) + 1, len(text)))


_IBAN_LENGTHS = {
    15: "NO",
    16: "BE",
    18: "DK FI FO GL NL",
    19: "MK SI",
    20: "AT BA EE KZ LT LU XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ",
    24: "AD CZ ES MD PK RO SA SE SK TN",
    25: "PT",
    26: "IS TR",
    27: "FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HU LB PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU",
    31: "MT",
}
_IBAN_LENGTH_BY_COUNTRY = {code: length for length, codes in _IBAN_LENGTHS.items() for code in codes.split()}
_IBAN_START = (
    r"[A-Z]{2}[0-9]{2}[ -]?[A-Z0-9]{4}[ -]?[A-Z0-9]{4}[ -]?[A-Z0-9]{3}"
    r"|[a-z]{2}[0-9]{2} ?(?:[a-z]{4}|[0-9]{4}) ?[0-9]{4} ?[0-9]{3}"
)


def _confirm_iban(text: bytes, start: int, end: int) -> ByteRange | None:
    length = _IBAN_LENGTH_BY_COUNTRY.get(text[start : start + 2].decode().upper())
    iban = length and re.match(rb"(?:[ -]?[A-Za-z0-9]){%d}(?![A-Za-z0-9])" % length, text[start : start + 2 * length])
    if not iban:
        return None
    characters = iban[0].translate(None, b" -").decode()
    number = int("".join(str(int(char, 36)) for char in characters[4:] + characters[:4]))
    return (start, start + iban.end()) if number % 97 == 1 else None  # ISO 7064 MOD 97-10


_SSN_LABEL = rf"(?:{WORD_START}(?:SSN|ssn)s?[^\w+/-]|SS#|(?i:social security))"


def _confirm_ssn(text: bytes, start: int, end: int) -> ByteRange | None:
    return (start, end) if SSN_PATTERN.fullmatch(text, start, end) and _is_standalone(text, start, end) else None


_CHINESE_ID = (
    r"(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[1-3])[0-9]{4}"
    r"(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])[0-9]{3}[0-9Xx]"
)


def _confirm_chinese_id(text: bytes, start: int, end: int) -> ByteRange | None:
    digits = [10 if char in "Xx" else int(char) for char in text[start:end].decode()[::-1]]
    has_valid_checksum = sum(digit << index for index, digit in enumerate(digits)) % 11 == 1  # ISO 7064 MOD 11-2
    return (start, end) if has_valid_checksum and _is_standalone(text, start, end) else None


PII_RULES = (
    SecretRule(
        "email",
        rf"((?:{_LOCAL_PART_CHAR})+{_AT_DOMAIN})",
        _confirm_email,
        # The prefilter does not match a decorator after an escaped newline, such as `\n@app.route`.
        prefilter_pattern=rf"(?:(?:^|[^\\])[\w.+-]|[\x80-\xbf]){_AT_DOMAIN}",
    ),
    SecretRule("chinese_id", rf"{_NUMBER_START}({_CHINESE_ID})\b", _confirm_chinese_id),
    SecretRule("iban", rf"{WORD_START}({_IBAN_START})", _confirm_iban),
    SecretRule(
        GENERIC_SECRET_KIND,
        rf"{_SSN_LABEL}[^0-9]{{0,40}}([0-9]{{3}}[- ]?[0-9]{{2}}[- ]?[0-9]{{4}})\b",
        _confirm_ssn,
        prefilter_pattern=_SSN_LABEL,
    ),
    SecretRule("card", rf"{_NUMBER_START}({_CARD_NUMBER})\b", _confirm_card_number),
    SecretRule("phone", rf"{_NUMBER_START}({_PHONE_NUMBER})\b", _confirm_phone_number),
)
