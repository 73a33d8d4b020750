"""Lets users look up a name or a text by its original value, although the store has it masked."""

from dataclasses import replace
from functools import cached_property

from agenttrace.domain.identity import sanitize_label
from agenttrace.errors import AgentTraceError
from agenttrace.queries.filters import QueryFilters
from agenttrace.settings.privacy import PrivacySettings
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import SessionRow, TraceRow
from agenttrace.storage.store import Store
lazy from agenttrace.privacy import Masker


class StoredForms:
    """Computes the forms in which a value may have been stored. The masking rules are loaded on first use."""

    def __init__(self, store: Store, privacy: PrivacySettings) -> None:
        self._store = store
        self._privacy = privacy

    def list_text_forms(self, text: str) -> list[str]:
        """Return the masked forms of `text`, `text` itself, and its placeholder if it could be a secret."""
        text = text.encode(errors="replace").decode()
        # Placeholders are case-sensitive, and email addresses are usually written in lower case.
        masked_forms = [
            masked
            for masker in self._maskers
            for variant in (text, text.lower())
            if (masked := masker.mask_text(variant)) != variant
        ]
        return list(dict.fromkeys([*masked_forms, text, self._maskers[0].mask_as_secret(text)]))

    def list_name_forms(self, name: str) -> list[str]:
        """Return the forms of a user's, an agent's or a session's name. A name from a header is also truncated."""
        forms = self.list_text_forms(name)
        return list(dict.fromkeys([*forms, *(sanitize_label(form, str) for form in forms)]))

    def expand_filters(self, filters: QueryFilters) -> QueryFilters:
        """Return `filters` with the stored forms of its values."""
        forms = {name: self.list_name_forms(name) for name in (filters.user, filters.agent) if name}
        if filters.key:
            fingerprint = self._maskers[0].compute_fingerprint(filters.key)
            forms[filters.key] = [*forms.get(filters.key, [filters.key]), fingerprint]
        return replace(filters, stored_forms=forms)

    def resolve_ref(self, ref: str, db: Database | None = None) -> tuple[SessionRow, TraceRow | None]:
        """Return the result of `lookups.resolve_ref`, accepting the original of a masked name as `ref`.

        Pass `db` on any thread other than the one that opened the store.
        """
        db = db or self._store.db
        try:
            return lookups.resolve_ref(db, ref)
        except AgentTraceError:
            for form in self.list_name_forms(ref):
                if form != ref and db.query(
                    "SELECT 1 FROM sessions WHERE name = ? OR client_id = ? LIMIT 1", [form] * 2
                ):
                    return lookups.resolve_ref(db, form)
            raise

    @cached_property
    def _maskers(self) -> list[Masker]:
        """A value that the current settings leave unmasked may have been recorded with the defaults."""
        all_settings = [self._privacy] if self._privacy == PrivacySettings() else [self._privacy, PrivacySettings()]
        return [Masker(self._store.key, settings) for settings in all_settings]
