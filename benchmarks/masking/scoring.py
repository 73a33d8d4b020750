"""Scoring of the masker on cases, each of which is sent as a tool result in a request body."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from agenttrace.privacy import KnownSecrets, Masker
from agenttrace.settings.privacy import PrivacySettings

type Case = tuple[str, str, list[str]]
"""The kind, the text, and the values that must be masked. A look-alike has none, and must remain unchanged."""


@dataclass(frozen=True)
class CaseResult:
    kind: str
    text: str
    masked_text: str
    secrets: list[str]

    @property
    def leaked_secrets(self) -> list[str]:
        return [secret for secret in self.secrets if secret in self.masked_text]

    @property
    def is_false_mask(self) -> bool:
        return not self.secrets and self.masked_text != self.text


def mask_tool_result(masker: Masker, text: str) -> str:
    """Return `text` as it is stored when it is a tool result in a Chat Completions request."""
    body = {"model": "gpt-4o", "messages": [{"role": "tool", "tool_call_id": "call_1", "content": text}]}
    masked = masker.mask_body(json.dumps(body).encode(), KnownSecrets())
    return str(json.loads(masked.data)["messages"][0]["content"])


def run_cases(cases: Iterable[Case]) -> list[CaseResult]:
    masker = Masker(bytes(32), PrivacySettings())
    return [CaseResult(kind, text, mask_tool_result(masker, text), secrets) for kind, text, secrets in cases]


def count_masked_secrets(results: list[CaseResult]) -> tuple[int, int]:
    """Return the number of secrets that were masked, and the number of secrets."""
    secret_count = sum(len(result.secrets) for result in results)
    return secret_count - sum(len(result.leaked_secrets) for result in results), secret_count


def count_false_masks(results: list[CaseResult]) -> tuple[int, int]:
    """Return the number of look-alikes that were changed, and the number of look-alikes."""
    return sum(result.is_false_mask for result in results), sum(not result.secrets for result in results)
