"""The `/_agenttrace/tools` endpoints, where `@agenttrace.tool` and `agenttrace mcp` report tool calls.

The only way to read recorded data here is to repeat a tool call during a replay, which consumes its recorded response.
"""

import logging
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from agenttrace.addons.tools import ToolDirective
from agenttrace.domain.exchange import MAX_BODY_BYTES, SyntheticResponse
from agenttrace.enums import ProxyMode
from agenttrace.proxy.access import RequestRejectedError
from agenttrace.proxy.handler import (
    INTERNAL_PATH_PREFIX,
    RequestHandler,
    build_body_too_large_error,
    build_rejection_response,
)
from agenttrace.proxy.headers import normalize_headers
from agenttrace.proxy.relay.client_io import send_synthetic_response
from agenttrace.recording.tool_runs import ToolRunReport
from agenttrace.utils import jsonio
from agenttrace.utils.ids import generate_id
from agenttrace.utils.logs import log_internal_error, redirect_logs

logger = logging.getLogger(__name__)


class _EndReport(Struct):
    run_id: str = msgspec.field(name="run")
    duration_seconds: Annotated[float, Meta(ge=0, le=1e8)] = msgspec.field(name="seconds")


class _MissReport(Struct):
    reason: Annotated[str, Meta(max_length=4000)] = msgspec.field(name="why")


async def handle_tool_request(handler: RequestHandler, request: web.BaseRequest, subpath: str) -> web.StreamResponse:
    """Handle a report. `subpath` is the part of the path after `/_agenttrace/tools`."""
    engine = handler.engine
    try:
        directive = await _process_report(handler, request, subpath)
        head = jsonio.dumps({"run": directive.run_id, "miss": directive.miss_message})
        response = SyntheticResponse(200, [("content-type", "application/jsonl")], [head, b"\n", directive.result])
    except RequestRejectedError as error:
        if subpath == "/begin" and not engine.mode.is_live and error.status != 401:
            handler.has_failed = True
        response = build_rejection_response(error, request.method, "")
    except Exception as error:
        if not engine.mode.is_live:
            handler.has_failed = True
        with redirect_logs(engine.log_handler):
            log_internal_error(logger, error, "Handling a tool report failed with %s.", type(error).__name__)
        rejection = RequestRejectedError(500, "fault", "AgentTrace could not handle this report.")
        response = build_rejection_response(rejection, request.method, "")
    # Rejections include the mode too, because it determines whether the tool may run unrecorded.
    response.headers.append(("x-agenttrace-tools", "record" if engine.mode.is_live else "replay"))
    return await send_synthetic_response(request, response, generate_id())


async def _process_report(handler: RequestHandler, request: web.BaseRequest, subpath: str) -> ToolDirective:
    # Authorize the request as a provider path, so that loopback clients need the access token too.
    target = request.raw_path.replace(INTERNAL_PATH_PREFIX, "/", 1)
    headers = normalize_headers(request.headers.items())
    session = handler.authorize_request(request.method, target, headers, request.remote or "").session
    if request.method != "POST" or subpath not in ("/hello", "/begin", "/end", "/reject"):
        raise RequestRejectedError(404, "unknown_page", "This endpoint is for `@agenttrace.tool` and `agenttrace mcp`.")
    tools = handler.engine.tools
    try:
        head, _, body = (await request.clone(client_max_size=MAX_BODY_BYTES).read()).partition(b"\n")
        if subpath == "/begin":
            return await tools.begin_run(msgspec.convert(jsonio.loads(head), ToolRunReport), body, session)
        if subpath == "/end":
            report = msgspec.json.decode(head, type=_EndReport)
            await tools.end_run(report.run_id, report.duration_seconds, body)
        elif subpath == "/reject" and handler.engine.mode != ProxyMode.RECORD:
            await tools.report_client_miss(msgspec.convert(jsonio.loads(head), _MissReport).reason)
    except web.HTTPRequestEntityTooLarge:
        raise build_body_too_large_error() from None
    except ValueError:
        message = "The report is not two lines of JSON in the expected format."
        raise RequestRejectedError(400, "bad_report", message) from None
    return ToolDirective()
