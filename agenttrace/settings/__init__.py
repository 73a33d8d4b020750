"""The settings and their defaults. `settings.load` reads them from the config file, the environment and flags."""

import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote

from msgspec import Meta, field
from msgspec.structs import force_setattr

from agenttrace.settings.alerts import AlertSettings
from agenttrace.settings.audit import AuditSettings
from agenttrace.settings.export import ExportSettings
from agenttrace.settings.findings import FindingSettings
from agenttrace.settings.limits import LimitSettings
from agenttrace.settings.prices import PriceSettings
from agenttrace.settings.privacy import PrivacySettings
from agenttrace.settings.proxy import ProxySettings
from agenttrace.settings.replay import ReplaySettings
from agenttrace.settings.retention import RetentionSettings

POSTGRES_SCHEMES = ("postgresql://", "postgres://")


class Settings(ProxySettings, frozen=True):
    data: Annotated[str, Meta(description="Location of the store: a data directory or a `postgresql://` URL.")] = (
        ".agenttrace"
    )
    local_data: Annotated[
        str, Meta(description="With PostgreSQL, the directory for local files such as the CA, prices and the spool.")
    ] = ".agenttrace"
    database_password: Annotated[
        str | None, Meta(description="PostgreSQL password, used if the URL in `data` does not contain one.")
    ] = None
    secret_key: Annotated[
        str | None,
        Meta(
            description="With PostgreSQL, the key for fingerprints, placeholders and sealed values, as 64 hex digits. "
            "Every proxy that shares the store must use the same key."
        ),
    ] = None
    content: Annotated[
        Literal["whole", "metadata"],
        Meta(
            description="What to store. `whole` stores the masked requests and responses. `metadata` stores only "
            "hashes, lengths and counts, so sessions cannot be replayed."
        ),
    ] = "whole"
    privacy: PrivacySettings = field(default_factory=PrivacySettings)
    prices: PriceSettings = field(default_factory=PriceSettings)
    replay: ReplaySettings = field(default_factory=ReplaySettings)
    findings: FindingSettings = field(default_factory=FindingSettings)
    limits: LimitSettings = field(default_factory=LimitSettings)
    alerts: AlertSettings = field(default_factory=AlertSettings)
    audit: AuditSettings = field(default_factory=AuditSettings)
    retention: RetentionSettings = field(default_factory=RetentionSettings)
    export: ExportSettings = field(default_factory=ExportSettings)

    def __post_init__(self) -> None:
        """Move any password from `data` to `database_password`, so that `data` is always safe to print."""
        if self.token is not None and not self.token.strip():
            raise ValueError("`token` is empty. Set a token, or omit it")
        if "://" not in self.data:
            return
        if not self.uses_postgres:
            raise ValueError("`data` must be a directory, or a URL that starts with postgresql://")
        url, password = _split_password(self.data)
        force_setattr(self, "data", url)
        force_setattr(self, "database_password", password or self.database_password)

    @property
    def uses_postgres(self) -> bool:
        return self.data.startswith(POSTGRES_SCHEMES)

    @property
    def data_directory(self) -> Path:
        """The absolute path of the directory for local files."""
        return Path(self.local_data if self.uses_postgres else self.data).expanduser().absolute()


def _split_password(url: str) -> tuple[str, str | None]:
    """Return `url` without its password, and the decoded password or None.

    This follows libpq's grammar, in which a password may contain `?` and `#`, unlike in standard URLs.
    """
    password = None
    if match := re.match(r"(\w+://[^:/@]*):([^/]*)(@.*)", url, re.DOTALL):
        url, password = match[1] + match[3], match[2]
    base_url, _, query = url.partition("?")
    if "@" in base_url.partition("://")[2].partition("/")[2]:
        raise ValueError("the password in `data` contains a slash; encode it as %2F")
    parameters = []
    for parameter in filter(None, query.split("&")):
        name, _, value = parameter.partition("=")
        if name == "password":
            password = value
        elif name == "sslpassword":
            raise ValueError("`data` appears in messages, so put `sslpassword` in a PostgreSQL service file instead")
        else:
            parameters.append(parameter)
    printable_url = f"{base_url}?{'&'.join(parameters)}" if parameters else base_url
    return printable_url, password and unquote(password)
