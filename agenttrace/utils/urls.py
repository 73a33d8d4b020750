"""Helpers for URLs that contain credentials."""

import base64
from urllib.parse import SplitResult, unquote


def build_basic_auth_header(url: SplitResult) -> str | None:
    """Return the `Authorization` value that an SDK derives from the user and password in `url`, or None."""
    if not (url.username or url.password):
        return None
    return "Basic " + base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()


def strip_userinfo(url: SplitResult) -> SplitResult:
    return url._replace(netloc=url.netloc.rpartition("@")[2])
