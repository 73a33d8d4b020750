"""The error that the viewer reports as 404 instead of 400."""

from agenttrace.errors import AgentTraceError


class NotFoundError(AgentTraceError):
    """The requested path, session, step or call does not exist."""
