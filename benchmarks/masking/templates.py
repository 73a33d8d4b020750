"""Builds cases from templates, in which guillemets delimit a secret and <%...%> is a seeded value."""

import base64
import random
import re
import string
from functools import partial

ALPHANUMERIC = string.ascii_letters + string.digits
ALPHABETS = {
    "a": ALPHANUMERIC,
    "b": ALPHANUMERIC + "+/",
    "u": ALPHANUMERIC + "-_",
    "h": "0123456789abcdef",
    "d": string.digits,
    "U": string.ascii_uppercase + "234567",
}


def _generate_value(rng: random.Random, match: re.Match[str]) -> str:
    """Expand one generator placeholder."""
    name, _, argument = match[1].partition(":")
    if name == "base64":
        return base64.b64encode(argument.encode()).decode()
    if name == "uuid":
        return "-".join("".join(rng.choices(ALPHABETS["h"], k=length)) for length in (8, 4, 4, 4, 12))
    if name == "jwt":
        parts = (b'{"alg":"HS256","typ":"JWT"}', b'{"sub":"%d"}' % rng.randrange(10**9), rng.randbytes(32))
        return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
    if name == "pem":
        return f"-----{argument} PRIVATE KEY-----"
    if name in ("card", "iban"):
        pattern, _, separator = argument.partition(":")
        value = re.sub("#", lambda _: rng.choice(string.digits), pattern)
        if name == "card":
            total = sum(sum(divmod(int(digit) * (2 - index % 2), 10)) for index, digit in enumerate(value[::-1]))
            value += str(-total % 10)
        else:
            number = int("".join(str(int(character, 36)) for character in value[2:] + value[:2] + "00"))
            value = f"{value[:2]}{98 - number % 97:02}{value[2:]}"
        return separator.join(re.findall(".{1,4}", value))
    return "".join(rng.choices(ALPHABETS[name[0]], k=int(name[1:])))


def _build_case(rng: random.Random, kind: str, template: str) -> tuple[str, str, list[str]]:
    """Expand template and check that each secret occurs exactly once in the text."""
    marked_text = re.sub("<%(.+?)%>", partial(_generate_value, rng), template)
    secrets = re.findall("«(.+?)»", marked_text, re.DOTALL)
    text = re.sub("[«»]", "", marked_text)
    if any(text.count(secret) != 1 for secret in secrets):
        raise ValueError(f"A secret does not occur exactly once in template {template!r}")
    return kind, text, secrets


def expand_templates(templates: list[tuple[str, str]], seed: int) -> list[tuple[str, str, list[str]]]:
    """Return (kind, text, secret values) for each (kind, template). A negative has no secret values."""
    rng = random.Random(seed)
    return [_build_case(rng, kind, template) for kind, template in templates]
