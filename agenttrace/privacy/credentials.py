"""Extraction of credentials from a request's headers and query string."""

import base64
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

from agenttrace.privacy.crypto import to_text
from agenttrace.privacy.known_secrets import KnownSecrets

# The sources of the API key, in order of precedence.
_API_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key", "authorization")
_API_KEY_PARAMETERS = ("key", "api_key", "api-key", "apikey", "access_token", "x-amz-credential")
_CREDENTIAL_NAME = re.compile(
    r"(?:api-?_?key|subscription-key|virtual-key|secret|password|authorization|auth|cookie"
    r"|(?:access|auth|api|security|session|agenttrace|refresh)[-_]token|^token"
    r"|(?<!page)(?<!idempotency)(?<!continuation)-token|signature|^sig)$"
)
_SIGV4_ACCESS_KEY = re.compile(r"Credential=([^/\s]+)/")


@dataclass(frozen=True, slots=True)
class RequestCredentials:
    fingerprint: str | None
    """The keyed hash of the API key, or None if the request has no API key."""
    alias: str | None
    """The key's name in `privacy.aliases`, if it has one."""
    known_secrets: KnownSecrets


@lru_cache(1024)
def is_credential_header(name: str) -> bool:
    return bool(_CREDENTIAL_NAME.search(name))


def is_credential_parameter(name: str) -> bool:
    name = unquote(name).lower()
    return name in _API_KEY_PARAMETERS or is_credential_header(name)


def parse_credentials(headers: Iterable[tuple[str, str]], query: str) -> tuple[str, list[str]]:
    """Return the API key ("" if there is none) and all credential values. `headers` must all be credential headers."""
    # Query parameters are prefixed with "?" to distinguish them from headers of the same name.
    sources = [(name, list(_iter_header_credentials(name, value.strip()))) for name, value in headers]
    for name, _, value in (parameter.partition("=") for parameter in query.split("&")):
        if is_credential_parameter(name):
            name = unquote(name).lower()
            values = [unquote(value).split("/")[0]] if name == "x-amz-credential" else [unquote(value), value]
            sources.append((f"?{name}", values))
    first_values = {name: values[0] for name, values in reversed(sources) if values and values[0]}
    precedence = (
        *_API_KEY_HEADERS,
        *(f"?{name}" for name in _API_KEY_PARAMETERS),
        *(name for name in first_values if name.endswith("key")),
    )
    api_key = next((first_values[name] for name in precedence if name in first_values), "")
    return api_key, [value for _, values in sources for value in values]


def _iter_header_credentials(name: str, value: str) -> Iterator[str]:
    """Yield each form in which the header's credential could appear in a body, starting with the canonical one."""
    scheme, _, parameters = value.partition(" ")
    if name.endswith("cookie"):
        yield from (cookie.partition("=")[2].strip(' "') for cookie in value.split(";"))
    elif access_key := _SIGV4_ACCESS_KEY.search(value):
        yield access_key[1]
    elif scheme.lower() == "basic":
        yield from _parse_basic_credentials(parameters.strip())
    elif scheme.lower() != "bearer" or parameters:
        yield parameters.strip() or value


def _parse_basic_credentials(encoded: str) -> list[str]:
    try:
        user, _, password = to_text(base64.b64decode(encoded)).partition(":")
    except ValueError:
        return [encoded]
    # Some services expect the API key as the user name, with an empty password.
    return [password or user, encoded]
