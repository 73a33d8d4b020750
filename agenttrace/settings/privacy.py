"""Settings for masking."""

import re
from typing import Annotated, Literal

from msgspec import Meta, field

from agenttrace.settings.base import SettingsSection
from agenttrace.settings.patterns import validate_pattern

PiiKind = Literal["email", "phone", "card", "iban", "chinese_id"]


class PrivacySettings(SettingsSection, frozen=True):
    seal: Annotated[
        bool,
        Meta(
            description="Store an encrypted copy of each masked value that occurs in a reply but not in its request. "
            "Such a reply cannot be replayed without it."
        ),
    ] = True
    aliases: Annotated[
        dict[str, str],
        Meta(
            description="Display names for API keys, by fingerprint or by environment variable, "
            "such as `{'env:OPENAI_API_KEY': team-a}`."
        ),
    ] = field(default_factory=dict)
    patterns: Annotated[
        dict[str, str],
        Meta(
            description="Additional values to mask, as a mapping from type name to RE2 pattern, such as "
            "`{employee: 'EMP-[0-9]{6}'}`. If a pattern has a group named `value`, only that group is masked."
        ),
    ] = field(default_factory=dict)
    unmasked: Annotated[
        tuple[PiiKind, ...],
        Meta(description="Personal data to store without masking: `email`, `phone`, `card`, `iban`, `chinese_id`."),
    ] = ()
    keep_headers: Annotated[
        tuple[str, ...], Meta(description="Additional headers whose values are stored. Credentials are never stored.")
    ] = ()
    keep_query: Annotated[
        tuple[str, ...],
        Meta(description="Additional query parameters whose values are stored. Credentials are never stored."),
    ] = ()

    def __post_init__(self) -> None:
        for name, pattern in self.patterns.items():
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
                raise ValueError(
                    f"`{name}` cannot name a pattern. Use up to 40 lower-case letters, digits and underscores"
                )
            validate_pattern(name, pattern)
