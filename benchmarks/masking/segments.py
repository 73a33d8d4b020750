"""Builds cases from text segments and seeded values.

A case is (kind, text, secret values that must not survive). The list is empty for a negative.
For base64-encoded or percent-encoded credentials, the secret value is the encoded form that occurs in the text.
For a private key, each line of the body is one secret value.
"""

import base64
import json
import random
import string
import uuid

ALPHANUMERIC = string.ascii_letters + string.digits
LOWER_ALPHANUMERIC = string.ascii_lowercase + string.digits
UPPER_ALPHANUMERIC = string.ascii_uppercase + string.digits
URL_SAFE = ALPHANUMERIC + "-_"
HEX = "0123456789abcdef"
UPPER_HEX = HEX.upper()
BASE32 = string.ascii_uppercase + "234567"
# Country code: (BBAN prefix, count of random digits, national check digit function or None).
BBAN_FORMATS = {
    "DE": ("50010517", 10, None),
    "GB": ("NWBK", 14, None),
    "FR": ("30004", 16, lambda number: 97 - number * 100 % 97),
    "AT": ("20111", 11, None),
    "IE": ("AIBK", 14, None),
    "BE": ("363", 7, lambda number: number % 97 or 97),
    "CH": ("00762", 12, None),
    "LU": ("001", 13, None),
    "PT": ("0035", 15, lambda number: 98 - number * 100 % 97),
}


class Secret(str):
    """A text segment that must not survive masking."""


class ValueGenerator:
    """Generates tokens, keys and personal identifiers, so that no source file contains one."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def generate_string(self, alphabet: str, length: int) -> str:
        return "".join(self.random.choices(alphabet, k=length))

    def generate_base64(self, byte_count: int) -> str:
        return base64.b64encode(self.random.randbytes(byte_count)).decode()

    def generate_uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def generate_jwt(self) -> str:
        header = json.dumps({"alg": "HS256", "typ": "JWT"}, separators=(",", ":"))
        claims = json.dumps({"sub": self.generate_uuid(), "exp": 1893456000}, separators=(",", ":"))
        segments = (header.encode(), claims.encode(), self.random.randbytes(32))
        return ".".join(base64.urlsafe_b64encode(segment).decode().rstrip("=") for segment in segments)

    def generate_iban(self, country_code: str, separator: str) -> str:
        """Return an IBAN for `country_code` with valid mod-97 check digits."""
        prefix, digit_count, compute_national_check = BBAN_FORMATS[country_code]
        bban = prefix + self.generate_string(string.digits, digit_count)
        if compute_national_check:
            bban += f"{compute_national_check(int(bban)):02d}"
        remainder = int("".join(str(int(character, 36)) for character in f"{bban}{country_code}00")) % 97
        return group_characters(f"{country_code}{98 - remainder:02d}{bban}", separator)

    def generate_card_number(self, prefix: str, length: int, separator: str) -> str:
        """Return `length` digits that start with `prefix` and pass the Luhn check."""
        number = prefix + self.generate_string(string.digits, length - len(prefix) - 1)
        checksum = sum(sum(divmod(int(digit) * (2 - index % 2), 10)) for index, digit in enumerate(reversed(number)))
        number += str(-checksum % 10)
        if length == 15:
            return separator.join((number[:4], number[4:10], number[10:]))
        return group_characters(number, separator)

    def generate_ssn(self, separator: str) -> str:
        """Return an SSN whose area, group and serial numbers are in the valid ranges."""
        area, group, serial = self.random.randint(100, 665), self.random.randint(1, 99), self.random.randint(1, 9999)
        return f"{area}{separator}{group:02d}{separator}{serial:04d}"


def encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def format_pem_boundary(boundary: str, label_prefix: str) -> str:
    return f"-----{boundary} {label_prefix}PRIVATE KEY-----"


def group_characters(text: str, separator: str) -> str:
    return separator.join(text[index : index + 4] for index in range(0, len(text), 4))


def build_case(kind: str, *segments: str) -> tuple[str, str, list[str]]:
    """Concatenate `segments` into the text and list each `Secret` segment as a secret value."""
    return kind, "".join(segments), [str(segment) for segment in segments if isinstance(segment, Secret)]
