"""The base class of every settings section."""

from msgspec import Struct


class SettingsSection(Struct, forbid_unknown_fields=True, kw_only=True, frozen=True):
    """Annotate each field with `Meta(description=...)`, from which `scripts/references.py` generates the docs."""
