"""The estimated size of each step's context, by message category. Each artifact is read once."""

from collections import Counter
from collections.abc import Iterable
from typing import NotRequired, TypedDict, cast

from agenttrace.dialects import Dialect, get_dialect_by_name
from agenttrace.domain.blocks import parse_block
from agenttrace.queries.histories import iter_histories
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.utils.sequences import count_common_prefix


class ContextBreakdown(TypedDict):
    """The tokens of one step. A category is present only if it has tokens, in order of first appearance."""

    step: int
    trace_id: str
    input_tokens: int | None
    system: NotRequired[int]
    tools: NotRequired[int]
    user: NotRequired[int]
    assistant: NotRequired[int]
    tool: NotRequired[int]


def compute_context_growth(db: Database, session_id: str) -> list[ContextBreakdown]:
    """Return the breakdown of the last attempt of each step."""
    rows = lookups.get_session_calls(db, session_id)
    payloads = lookups.load_payloads(db, [row.id for row in rows])
    histories = iter_histories({row.id: row.previous_id for row in rows}, payloads)
    counter = _TokenCounter(db)
    history_totals: dict[str | None, Counter[str]] = {}
    steps: dict[int, ContextBreakdown] = {}
    for row, history in zip(rows, histories, strict=True):
        totals = Counter[str]()
        if payload := payloads.get(row.id):
            dialect = get_dialect_by_name(row.dialect)
            field, is_entry = dialect.history_field or "", not payload.bare
            shared_count = count_common_prefix(history.previous_digests, history.digests)
            added = counter.count_tokens(dialect, field, history.digests[shared_count:], is_entry)
            removed = counter.count_tokens(dialect, field, history.previous_digests[shared_count:], is_entry)
            totals = history_totals[row.id] = history_totals.get(row.previous_id, totals) + added - removed
            field_totals = Counter[str]()
            for name, digest in payload.fields.items():
                field_totals.update(counter.count_tokens(dialect, name, [digest], is_entry=False))
            totals = totals + field_totals
        breakdown = {"step": row.step, "trace_id": row.trace_id, "input_tokens": row.input_tokens, **totals}
        steps[row.step] = cast(ContextBreakdown, breakdown)
    return list(steps.values())


class _TokenCounter:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._cache: dict[str, tuple[str, int]] = {}

    def count_tokens(self, dialect: Dialect, field: str, digests: Iterable[str], is_entry: bool) -> Counter[str]:
        """Return the tokens of the artifacts in `digests`, by category."""
        totals = Counter[str]()
        for digest in digests:
            if digest not in self._cache:
                self._cache[digest] = self._measure_artifact(dialect, field, digest, is_entry)
            category, token_count = self._cache[digest]
            totals[category] += token_count
        return totals

    def _measure_artifact(self, dialect: Dialect, field: str, digest: str, is_entry: bool) -> tuple[str, int]:
        data = lookups.load_artifacts(self._db, [digest]).get(digest)
        block = parse_block(dialect, field, data, is_entry=is_entry) if data else None
        if not (block and block.message):
            return "system", 0
        return "tools" if block.message.tools else block.message.role, block.token_count
