"""The base class of user-facing errors."""


class AgentTraceError(Exception):
    """An error that the user can correct. The message states the cause and the remedy."""
