"""The entry point for masking. All data must pass through `Masker` before it is written anywhere."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from urllib.parse import unquote

from msgspec.structs import replace

from agenttrace.privacy.allowlists import ALLOWED_HEADER_PATTERN, ALLOWED_QUERY_PARAMETERS
from agenttrace.privacy.body_formats import scan_body
from agenttrace.privacy.credentials import (
    RequestCredentials,
    is_credential_header,
    is_credential_parameter,
    parse_credentials,
)
from agenttrace.privacy.crypto import PLACEHOLDER_PATTERN, StoreKey, to_bytes, to_text
from agenttrace.privacy.escapes import FORM_CODEC
from agenttrace.privacy.known_secrets import MIN_CREDENTIAL_LENGTH, KnownSecrets
from agenttrace.privacy.logprobs import (
    ALL_TOKEN_FIELDS,
    OLLAMA_CONTEXT_FIELD,
    PROMPT_TOKEN_FIELDS,
    add_token_match,
    discard_token_values,
    has_token_fields,
)
from agenttrace.privacy.mask_result import MaskResult
from agenttrace.privacy.matches import GENERIC_SECRET_KIND, WITHHELD_KIND, SecretMatch, TooManyMatchesError
from agenttrace.privacy.restore import has_masked_credential, insert_placeholders, mask_entire_body
from agenttrace.privacy.rules.propagation import exclude_guessable_secrets, should_propagate_secret
from agenttrace.privacy.rules.rule_set import RuleSet
from agenttrace.privacy.scanner import SecretScanner
from agenttrace.privacy.secret_index import MAX_VALUE_BYTES, SecretIndex
from agenttrace.privacy.syntax.json_documents import is_single_json_object
from agenttrace.settings.privacy import PrivacySettings
from agenttrace.utils.runtime import yield_gil_if_large

logger = logging.getLogger(__name__)

_NO_KNOWN_SECRETS = KnownSecrets()
_MIN_LEARNED_VALUE_BYTES = 8


class Masker:
    """Replaces secrets and personal data with placeholders that are derived from the store's key."""

    def __init__(self, key: bytes, settings: PrivacySettings) -> None:
        self._store_key = StoreKey(key)
        self._settings = settings
        self._rules = RuleSet(settings)
        self.key_id = self._store_key.id
        self.secret_index = SecretIndex(self._store_key)
        """The secrets from other data, which `mask_json` masks too. Its owner adds them."""
        self._last_withheld_size = 0
        self._aliases_by_fingerprint = {
            self._resolve_alias_key(name): alias for name, alias in settings.aliases.items()
        }
        self._extra_allowed_headers = {name.lower() for name in settings.keep_headers}
        self._allowed_parameters = ALLOWED_QUERY_PARAMETERS | {name.lower() for name in settings.keep_query}
        self._build_credentials_cached = lru_cache(1024)(self._build_credentials)
        self._may_contain_secrets_cached = lru_cache(16)(self._rules.may_contain_secrets)
        self._is_allowed_header_cached = lru_cache(1024)(self._is_allowed_header)

    def compute_fingerprint(self, api_key: str) -> str:
        return self._store_key.compute_fingerprint(api_key)

    def compute_digest(self, data: bytes) -> str:
        return self._store_key.compute_digest(data)

    def seal_values(self, values: dict[str, str]) -> bytes | None:
        """Encrypt `values`. Return None if it is empty or `privacy.seal` is off."""
        return self._store_key.seal_values(values) if values and self._settings.seal else None

    def unseal_values(self, sealed: bytes) -> dict[str, str]:
        """Decrypt `sealed`. Return an empty dict if it is corrupt or was sealed with another key."""
        return self._store_key.unseal_values(sealed)

    def extract_credentials(self, headers: list[tuple[str, str]], query: str) -> RequestCredentials:
        """Return the credentials in `headers`, whose names must be lowercase, and in `query`."""
        credential_headers = tuple([header for header in headers if is_credential_header(header[0])])
        return self._build_credentials_cached(credential_headers, query)

    def mask_headers(self, headers: list[tuple[str, str]], known_secrets: KnownSecrets) -> list[tuple[str, str]]:
        """Mask the values of allowlisted headers and clear all other values. Every header name is kept."""
        is_allowed = self._is_allowed_header_cached
        filtered = [header if is_allowed(header[0]) else (header[0], "") for header in headers]
        # Apart from Content-Length, a client sends the same values on every call, so omitting it gives cache hits.
        values = "\n".join([value for name, value in filtered if not (name == "content-length" and value.isdigit())])
        if not self._may_contain_secrets_cached(to_bytes(values), known_secrets):
            return filtered
        return [(name, self._mask_header_value(name, value, known_secrets)) for name, value in filtered]

    def mask_query(self, query: str, known_secrets: KnownSecrets) -> str:
        """Drop credential parameters, mask allowlisted values, and replace all other values with placeholders."""
        parameters = []
        for name, separator, value in (parameter.partition("=") for parameter in query.split("&") if parameter):
            if is_credential_parameter(name):
                continue
            raw = to_bytes(value)
            if unquote(name).lower() in self._allowed_parameters:
                value = to_text(self._mask_data(raw, known_secrets, _scan_query_value).data)
            elif value and not PLACEHOLDER_PATTERN.fullmatch(raw):
                value = self._store_key.build_placeholder("query", FORM_CODEC.decode(raw))
            parameters.append(self.mask_text(name, known_secrets) + separator + value)
        return "&".join(parameters)

    def mask_text(self, text: str, known_secrets: KnownSecrets | None = None) -> str:
        data = to_bytes(text)
        known_secrets = known_secrets or _NO_KNOWN_SECRETS
        if not self._rules.may_contain_secrets(data, known_secrets):
            return text
        masked = self._mask_data(data, known_secrets, SecretScanner.scan_text)
        return to_text(masked.data) if masked.restore_plan else text

    def mask_as_secret(self, text: str) -> str:
        """Return what `text` is masked to once a context has identified it, or `text` if it is not distinctive."""
        value = to_bytes(text)
        if b" " in value or not should_propagate_secret(value):
            return text
        return self.mask_text(text, KnownSecrets(learned_values=frozenset([value])))

    def mask_json(self, data: bytes, known_secrets: KnownSecrets) -> MaskResult:
        """Mask a single JSON value. The masked data is JSON too."""
        masked = self._mask_json_once(data, known_secrets)
        if self.secret_index and (values := self.secret_index.find_values(masked.data)):
            remasked = self._mask_json_once(data, known_secrets.include_values(values))
            # A guessable value may be here by coincidence, so it does not become a secret of this data's session.
            contextual_secrets = masked.contextual_secrets | exclude_guessable_secrets(remasked.contextual_secrets)
            return replace(remasked, contextual_secrets=contextual_secrets, located_secrets=values)
        return masked

    def _mask_json_once(self, data: bytes, known_secrets: KnownSecrets) -> MaskResult:
        if self._rules.may_contain_secrets(data, known_secrets):
            return self._mask_data(data, known_secrets, SecretScanner.scan_json, OLLAMA_CONTEXT_FIELD)
        return MaskResult(data)

    def mask_body(
        self, data: bytes, known_secrets: KnownSecrets, request_results: Sequence[MaskResult] = ()
    ) -> MaskResult:
        """Mask a complete body of any format.

        For a response, `request_results` are the parts of its request in which something was masked. If there are
        any, the prompt's tokens in the response are masked too.
        """
        is_json = is_single_json_object(data)
        token_fields = PROMPT_TOKEN_FIELDS if request_results and has_token_fields(data, PROMPT_TOKEN_FIELDS) else None
        if is_json and not (token_fields or self._rules.may_contain_secrets(data, known_secrets)):
            return MaskResult(data)
        masked = self._mask_data(data, known_secrets, SecretScanner.scan_json if is_json else scan_body, token_fields)
        if token_fields and any(map(has_masked_credential, request_results)):
            discard_token_values(masked)
        return masked

    def _mask_data(
        self,
        data: bytes,
        known_secrets: KnownSecrets,
        scan: Callable[[SecretScanner, bytes], list[SecretMatch]],
        token_fields: str | None = None,
    ) -> MaskResult:
        """Mask the matches that `scan` returns and, if there are any, all token fields.

        `token_fields` is a pattern for the token fields to mask even if there are no matches.
        """
        yield_gil_if_large(data)
        try:
            matches = scan(SecretScanner(self._rules, known_secrets), data)
            if not (matches or token_fields):
                return MaskResult(data)
            contextual_secrets = self._collect_contextual_secrets(matches, known_secrets)
            # A secret that was detected by its context may occur elsewhere without that context, so scan again.
            if (extended_secrets := known_secrets.learn_values(contextual_secrets)) is not known_secrets:
                matches = scan(SecretScanner(self._rules, extended_secrets), data)
        except TooManyMatchesError as error:
            contextual_secrets = self._collect_contextual_secrets(error.matches, known_secrets)
            self._warn_of_withheld_text(len(data), len(data))
            return mask_entire_body(data, self._store_key, contextual_secrets)
        if withheld_size := sum(len(match.value) for match in matches if match.kind == WITHHELD_KIND):
            self._warn_of_withheld_text(withheld_size, len(data))
        has_credential = any(known_secrets.is_request_credential(match.value) for match in matches)
        matches = add_token_match(data, matches, token_fields if token_fields and not matches else ALL_TOKEN_FIELDS)
        if not matches:
            return MaskResult(data)
        masked = insert_placeholders(data, matches, self._store_key, known_secrets, contextual_secrets)
        if has_credential:
            discard_token_values(masked)
        return masked

    def _warn_of_withheld_text(self, withheld_size: int, total_size: int) -> None:
        if total_size != self._last_withheld_size:  # One message may be masked several times in succession.
            self._last_withheld_size = total_size
            logger.warning(
                "A message or body has too many values to mask, so %s of its %s bytes are recorded only as a "
                "placeholder. Traffic is not affected. To record it all, split it, or add its kinds of personal data "
                "to `privacy.unmasked`.",
                f"{withheld_size:,}",
                f"{total_size:,}",
            )

    def _collect_contextual_secrets(self, matches: list[SecretMatch], known_secrets: KnownSecrets) -> frozenset[bytes]:
        """Return the values that were detected by context and are distinctive enough to mask wherever they occur."""
        values_by_kind: dict[str, set[bytes]] = {}
        for match in matches:
            values_by_kind.setdefault(match.kind, set()).add(match.value)
        secrets = set(filter(should_propagate_secret, values_by_kind.pop(GENERIC_SECRET_KIND, ())))
        for kind, values in values_by_kind.items():
            # A rule that does not match its value alone needs a label, as a custom pattern with a `value` group does.
            if self._rules.classify_secret(min(values)) != kind:
                secrets.update(value for value in values if _MIN_LEARNED_VALUE_BYTES <= len(value) <= MAX_VALUE_BYTES)
        return frozenset(value for value in secrets if not known_secrets.is_request_credential(value))

    def _resolve_alias_key(self, name: str) -> str:
        """Return the fingerprint for a key of `privacy.aliases`, which is either `env:NAME` or a fingerprint."""
        if name.startswith("env:"):
            return self.compute_fingerprint(os.environ.get(name.removeprefix("env:"), "").strip())
        return name

    def _build_credentials(self, headers: tuple[tuple[str, str], ...], query: str) -> RequestCredentials:
        api_key, values = parse_credentials(headers, query)
        credentials = [to_bytes(value) for value in values if len(value) >= MIN_CREDENTIAL_LENGTH]
        placeholders = {
            value: self._store_key.build_placeholder(self._rules.classify_secret(value), value) for value in credentials
        }
        fingerprint = self.compute_fingerprint(api_key) if api_key else None
        alias = self._aliases_by_fingerprint.get(fingerprint or "")
        return RequestCredentials(fingerprint, alias, KnownSecrets(api_key, placeholders))

    def _is_allowed_header(self, name: str) -> bool:
        name = name.lower()
        if is_credential_header(name):
            return False
        return name in self._extra_allowed_headers or bool(ALLOWED_HEADER_PATTERN.fullmatch(name))

    def _mask_header_value(self, name: str, value: str, known_secrets: KnownSecrets) -> str:
        # An id can resemble a phone number or a key, and must be preserved unless it contains a request credential.
        if name.endswith(("-id", "_id", "requestid")) and "@" not in value:
            return to_text(self._mask_data(to_bytes(value), known_secrets, SecretScanner.scan_for_credentials).data)
        return self.mask_text(value, known_secrets)


def _scan_query_value(scanner: SecretScanner, raw: bytes) -> list[SecretMatch]:
    return scanner.scan_escaped(FORM_CODEC, b"", raw)
