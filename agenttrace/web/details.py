"""The details of one step or call, for both the served viewer and the HTML export."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from agenttrace.domain.request import ParsedRequest
from agenttrace.enums import RefusalCode
from agenttrace.queries.results import EventSummary
from agenttrace.queries.steps import CallGetter, StepDelta, load_step_delta
from agenttrace.replay.differences import Difference, iter_request_differences
from agenttrace.storage import lookups
from agenttrace.storage.backends.base import Database
from agenttrace.storage.packing import DamagedContentError
from agenttrace.storage.rows import SessionRow

_MAX_DIFFERENCES = 20

type NearestCallIds = dict[str | None, str | None]


class MissView(Struct):
    """The recorded step that is nearest to a replay miss, and how the two requests differ."""

    session_id: str
    step: int
    differences: list[Difference]


class StepView(StepDelta, kw_only=True):
    miss: MissView | None = None


class RequestView(Struct):
    method: str
    path: str
    query: str
    headers: list[tuple[str, str]]
    body: Any


class ResponseView(Struct):
    headers: list[tuple[str, str]]
    body: str


class ExchangeView(Struct):
    request: RequestView
    response: ResponseView


def map_nearest_calls(events: Iterable[EventSummary]) -> NearestCallIds:
    """Map the id of each span that had a replay miss to the recorded call that is nearest to its last attempt."""
    return {event["span_id"]: event.get("nearest_id") for event in events if event["kind"] == RefusalCode.REPLAY_MISS}


def build_step_view(
    db: Database, session: SessionRow, step: int, nearest_call_ids: NearestCallIds, get_call: CallGetter
) -> StepView:
    """Return the view of a step. `nearest_call_ids` is the result of `map_nearest_calls` for `session`."""
    view = StepView(**asdict(load_step_delta(db, session, step, get_call)))
    nearest_id = nearest_call_ids.get(view.id)
    if nearest_id and view.call_id and (nearest := get_call(nearest_id)) and (call := get_call(view.call_id)):
        differences = list(islice(iter_request_differences(nearest.request, call.request), _MAX_DIFFERENCES))
        view.miss = MissView(nearest.trace.session.id, nearest.step, differences)
    return view


def build_exchange_view(db: Database, call_id: str, request: ParsedRequest) -> ExchangeView | None:
    """Return the masked request and response, without sealed values, or None if the content is not stored."""
    if not (stored := lookups.load_payload(db, call_id)):
        return None
    payload, response_artifact = stored
    body = request.build_body()
    request_body = body.decode(errors="replace") if isinstance(body, bytes) else body
    try:
        response_body = lookups.load_response_body(db, response_artifact).decode(errors="replace")
    except DamagedContentError as error:
        lookups.report_damage(f"The response of call {call_id}")
        response_body = f"[{error}]"
    return ExchangeView(
        RequestView(request.method, request.path, request.query, payload.request_headers, request_body),
        ResponseView(payload.response_headers, response_body),
    )
