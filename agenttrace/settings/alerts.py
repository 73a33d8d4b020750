"""Settings for alerts about findings and stopped sessions."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, field

from agenttrace.settings.base import SettingsSection
from agenttrace.settings.findings import FINDING_KINDS


class AlertSettings(SettingsSection, frozen=True):
    webhook: Annotated[
        str | None,
        Meta(
            description="URL that receives a JSON POST for each finding and each stopped session. "
            "Slack incoming webhooks are supported."
        ),
    ] = None
    fail_on: Annotated[
        list[str],
        Meta(description="Finding kinds that make `run` and `replay` exit with a non-zero status. `any` selects all."),
    ] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.webhook is not None and not _is_http_url(self.webhook):
            raise ValueError("`webhook` must be an http:// or https:// URL, in ASCII and without spaces")
        for kind in self.fail_on:
            if kind != "any" and kind not in FINDING_KINDS:
                raise ValueError(f"`{kind}` is not a kind of finding. Choose from: any, {', '.join(FINDING_KINDS)}")


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # Not propagated, because its message would quote the URL, which is a secret.
        return False
    return is_valid and url.isascii() and url.isprintable() and " " not in url
