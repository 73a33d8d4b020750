"""Error bodies. All dialects share this module, because there are few error formats and gateways mix them."""

from typing import Any

from agenttrace.dialects.json_values import coerce_name, coerce_text
from agenttrace.dialects.parse_limits import discard_if_too_deep, exceeds_parse_limits
from agenttrace.dialects.types import ErrorType
from agenttrace.utils import jsonio


def build_generic_error_body(error_type: ErrorType, code: str, message: str) -> bytes:
    """Return an error body that does not depend on a dialect, for use when the dialect's own code may have failed."""
    return jsonio.dumps({"type": "error", "error": {"type": error_type, "code": code, "message": message}})


def format_provider_error(error: Any) -> str:
    """Format the value of an `error` field as `type: message`.

    The message is never truncated, because masking would not recognize a truncated secret.
    """
    if type(error) is not dict:
        return coerce_text(error)
    message = coerce_text(error.get("message") or error.get("Message") or error.get("detail") or error)
    error_type = coerce_name(error.get("code"))
    if error_type is None or error_type.isdigit():
        error_type = coerce_name(error.get("status")) or coerce_name(error.get("type"))
    return f"{error_type}: {message}" if error_type and error_type != "error" else message


def format_error_response(status: int, body: bytes) -> str:
    """Return the error message in `body`, or `HTTP <status>` if the body is empty."""
    try:
        document = None if exceeds_parse_limits(body) else discard_if_too_deep(jsonio.loads(body))
    except ValueError:
        document = body.decode(errors="replace").strip()
    if type(document) is list and len(document) == 1:
        document = document[0]
    if type(document) is dict and (type(document.get("error")) is dict or "message" not in document):
        document = document.get("error") or document
    return format_provider_error(document) if document else f"HTTP {status}"
