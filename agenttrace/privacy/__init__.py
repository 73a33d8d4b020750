"""Credential fingerprints, and masking that replay can reverse. This package performs no file or network I/O."""

from agenttrace.privacy.credentials import RequestCredentials
from agenttrace.privacy.crypto import PLACEHOLDER_PATTERN
from agenttrace.privacy.known_secrets import KnownSecrets
from agenttrace.privacy.mask_result import MaskResult, RestorePlan
from agenttrace.privacy.masker import Masker
from agenttrace.privacy.restore import RestoreError, restore_values

__all__ = [
    "PLACEHOLDER_PATTERN",
    "KnownSecrets",
    "MaskResult",
    "Masker",
    "RequestCredentials",
    "RestoreError",
    "RestorePlan",
    "restore_values",
]
