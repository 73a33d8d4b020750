"""Detects a run whose calls did not reach the proxy."""

from collections.abc import Sequence

from agenttrace.dialects import get_dialect_for_endpoint
from agenttrace.domain.call import AnalyzedCall, Event
from agenttrace.enums import Operation
from agenttrace.recording.listener import Listener

_NON_MODEL_OPERATIONS = (Operation.OTHER, Operation.COUNT_TOKENS)
_BASE_URL_HINT = (
    "sets its own base URL, in its code or its settings. Try --intercept, "
    "or make it read OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL."
)
_INTERCEPT_HINT = (
    "ignores HTTPS_PROXY (as Node 20 does), or uses a provider that AgentTrace does not recognize. "
    "Try without --intercept, or add the provider to `upstreams` in the configuration file."
)


class ModelCallCounter(Listener):
    def __init__(self) -> None:
        self.call_count = 0

    def on_call_recorded(self, call: AnalyzedCall, events: Sequence[Event]) -> None:
        self.call_count += call.request.dialect.operation not in _NON_MODEL_OPERATIONS


def is_model_endpoint(path: str) -> bool:
    return get_dialect_for_endpoint("POST", path).operation not in _NON_MODEL_OPERATIONS


def format_bypass_warning(is_replay: bool, intercept: bool) -> str:
    hint = _INTERCEPT_HINT if intercept else _BASE_URL_HINT
    if not is_replay:
        return f"no call reached the proxy. If the command did call a model, it {hint}"
    return (
        "the replay failed, because no call reached the proxy for a model or a tool. Either the command ended before "
        f"its first call or used a cache, or it called the real provider because it {hint}"
    )
