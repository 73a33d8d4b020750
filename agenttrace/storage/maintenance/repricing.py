"""Recomputes the cost of stored calls, in short transactions so that a running proxy is not blocked."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from agenttrace.dialects.types import Usage
from agenttrace.pricing.pricer import Pricer
from agenttrace.storage.backends.base import Database
from agenttrace.storage.lookups import decode_payload_row
from agenttrace.storage.rows import CallRow, PayloadRow

BATCH_SIZE = 500
_IS_REPRICEABLE_SQL = "COALESCE(cost_source, 'listed') = 'listed' AND usage_source IS NOT NULL AND outcome <> 'pending'"
_UPDATE_COST_SQL = f"UPDATE calls SET cost_usd = ?, cost_source = 'listed' WHERE id = ? AND {_IS_REPRICEABLE_SQL}"


class RepricedCall(NamedTuple):
    call: CallRow
    """The row before repricing."""
    cost_usd: float | None
    """The new cost, or None if the call cannot be priced now, in which case it keeps its previous cost."""

    @property
    def is_changed(self) -> bool:
        old_cost, new_cost = self.call.cost_usd, self.cost_usd
        return new_cost is not None and (old_cost is None or not math.isclose(old_cost, new_cost))


def reprice_calls(db: Database, pricer: Pricer, *, write: bool) -> Iterator[RepricedCall]:
    """Yield each paid call without a provider-reported cost, priced as of its date. If `write`, store the changes."""
    clause = f"WHERE id > ? AND {_IS_REPRICEABLE_SQL} ORDER BY id LIMIT {BATCH_SIZE}"
    last_id = ""
    while rows := db.select(CallRow, clause, [last_id]):
        last_id = rows[-1].id
        payload_rows = {row.call_id: row for row in db.select_in(PayloadRow, "call_id", [row.id for row in rows])}
        results = [RepricedCall(row, _compute_cost(pricer, row, payload_rows.get(row.id))) for row in rows]
        if write and (changed := [result for result in results if result.is_changed]):
            with db.transaction():
                for result in changed:
                    db.execute(_UPDATE_COST_SQL, [result.cost_usd, result.call.id])
        yield from results


def _compute_cost(pricer: Pricer, row: CallRow, payload_row: PayloadRow | None) -> float | None:
    if not (payload := payload_row and decode_payload_row(payload_row)):
        # Only the payload has the service tier and the one-hour cache writes, so any cost would be a guess.
        return None
    reply = payload.reply
    # The row's token counts take precedence, because they include estimates.
    usage = replace(
        reply.usage if reply and reply.usage else Usage(),
        input_tokens=row.input_tokens or 0,
        output_tokens=row.output_tokens or 0,
    )
    return pricer.compute_cost(row.priced_as, row.model, usage, reply.service_tier if reply else None, row.started_at)
