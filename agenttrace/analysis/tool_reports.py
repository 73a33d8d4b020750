"""Parses the result that an instrumented tool or an MCP server reports for one of its calls."""

from dataclasses import dataclass
from typing import Any, Self

from agenttrace.utils import jsonio
from agenttrace.utils.formatting import make_excerpt


@dataclass(slots=True)
class ReportedResult:
    """The masked result of a tool call."""

    text: str
    is_error: bool | None = None
    exception: str | None = None
    """The type name of the exception that the tool raised."""

    @classmethod
    def from_answer(cls, answer: Any, *, is_mcp: bool) -> Self:
        """Parse `answer`, an object with a `raised` exception, a JSON-RPC `error` or a `result`."""
        if exception := answer.get("raised"):
            text = f"{exception['type']}: {exception['message']}".removesuffix(": ")
            return cls(text, is_error=True, exception=make_excerpt(exception["type"], 200))
        if error := answer.get("error"):
            message = error.get("message", error) if isinstance(error, dict) else error
            return cls(_to_text(message), is_error=True)
        result = answer.get("result")
        if not (is_mcp and isinstance(result, dict)):
            return cls(_to_text(result))
        content = result.get("content")
        parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
        text = "\n".join([_to_text(part.get("text", f"({part.get('type')})")) for part in parts])
        return cls(text or _to_text(result.get("structuredContent", result)), is_error=result.get("isError") is True)


def _to_text(value: Any) -> str:
    return value if isinstance(value, str) else jsonio.dumps(value).decode()
