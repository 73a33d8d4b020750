"""Parsers from each provider's wire format to the neutral types. Nothing in this package does I/O.

To add a format, create a package that exports `ENDPOINTS` and add its name to `_PACKAGE_NAMES`.
"""

import re
from functools import lru_cache
from importlib import import_module

from agenttrace.dialects.base import OPAQUE_DIALECT, Dialect, Endpoint

__all__ = ["DIALECTS_BY_NAME", "Dialect", "get_dialect_by_name", "get_dialect_for_endpoint"]

# The order is significant: the first endpoint that matches a path wins.
_PACKAGE_NAMES = ("openai", "anthropic", "gemini", "bedrock")

_ENDPOINTS: list[Endpoint] = [
    endpoint for name in _PACKAGE_NAMES for endpoint in import_module(f"{__name__}.{name}").ENDPOINTS
]
DIALECTS_BY_NAME = {endpoint.dialect.name: endpoint.dialect for endpoint in _ENDPOINTS}

# Long enough for the longest Bedrock ARN. It also bounds the time that a pattern can take.
_MAX_PATH_SUFFIX_LENGTH = 2200


@lru_cache(maxsize=1024)
def get_dialect_for_endpoint(method: str, path: str) -> Dialect:
    """Return the dialect whose pattern matches the end of `path`, or the opaque dialect if there is none."""
    if method != "POST":
        return OPAQUE_DIALECT
    suffix = path.partition("?")[0].rstrip("/")[-_MAX_PATH_SUFFIX_LENGTH:]
    return next((dialect for pattern, dialect in _ENDPOINTS if re.search(f"(?:{pattern})$", suffix)), OPAQUE_DIALECT)


def get_dialect_by_name(name: str) -> Dialect:
    """Return the dialect called `name`, or the opaque dialect if the name is unknown."""
    return DIALECTS_BY_NAME.get(name, OPAQUE_DIALECT)
