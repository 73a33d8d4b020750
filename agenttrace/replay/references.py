"""Resolution of a user's reference to a recording, which is either a REF or the path of a cassette."""

import os
from pathlib import Path

from agenttrace.errors import AgentTraceError
from agenttrace.queries.stored_forms import StoredForms
from agenttrace.settings import Settings
from agenttrace.storage.rows import SessionRow, TraceRow
from agenttrace.storage.store import Store
lazy from agenttrace.replay.cassette import import_cassette

_CASSETTE_SUFFIXES = (".jsonl", ".cassette")


def is_cassette_path(ref: str) -> bool:
    """Return whether `ref` looks like the path of a cassette. If it does, the store need not exist yet."""
    return ref not in ("last", "all") and (os.path.isfile(ref) or ref.endswith(_CASSETTE_SUFFIXES))


def resolve_or_import_ref(store: Store, ref: str, settings: Settings) -> tuple[SessionRow, TraceRow | None]:
    """Return the session and, if `ref` selects one, the trace. A cassette is imported unless it already has been."""
    stored_forms = StoredForms(store, settings.privacy)
    if is_cassette_path(ref) and not _is_session_reference(stored_forms, ref):
        ref = import_cassette(store, Path(ref), settings)
    return stored_forms.resolve_ref(ref)


def _is_session_reference(stored_forms: StoredForms, ref: str) -> bool:
    """Return whether `ref` resolves to a session and is not also the path of a readable cassette.

    A session can have the same name as a file, for example the script that it ran.
    """
    try:
        stored_forms.resolve_ref(ref)
        with open(ref, "rb") as file:
            return b"agenttrace_cassette" not in file.read(64)
    except AgentTraceError:
        return False
    except OSError:
        return True
