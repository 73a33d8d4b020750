"""Decides from the settings and the standard `OTEL_*` variables whether traces are exported over OTLP."""

import importlib.util
import os

from msgspec.structs import replace

from agenttrace.errors import AgentTraceError
from agenttrace.recording.listener import Listener
from agenttrace.settings import Settings
from agenttrace.storage.store import Store
lazy from agenttrace.listeners.otlp.live import OtlpLiveExporter

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def build_export_listeners(settings: Settings, store: Store) -> list[Listener]:
    otlp = settings.export.otlp
    is_enabled = bool(otlp.endpoint) if otlp.enabled is None else otlp.enabled
    if not is_enabled:
        return []
    require_opentelemetry()
    return [OtlpLiveExporter(otlp, store)]


def apply_otel_variables(settings: Settings) -> Settings:
    """Return `settings` with export enabled if `export.otlp.enabled` is unset and the variables name an endpoint.

    `agenttrace run` does not call this, because there the variables may be intended for the wrapped command.
    """
    otlp = settings.export.otlp
    if otlp.enabled is not None or _is_disabled_by_variable() or not (has_endpoint_variable() and _has_opentelemetry()):
        return settings
    return replace(settings, export=replace(settings.export, otlp=replace(otlp, enabled=True)))


def has_endpoint_variable() -> bool:
    return any(map(os.environ.get, _ENDPOINT_VARIABLES))


def require_opentelemetry() -> None:
    """Raise `AgentTraceError` if the `otel` extra is not installed."""
    if not _has_opentelemetry():
        raise AgentTraceError(
            "OTLP export requires the `otel` extra. Reinstall AgentTrace with `[otel]` after its path."
        )


def _is_disabled_by_variable() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or os.environ.get("OTEL_TRACES_EXPORTER") == "none"


def _has_opentelemetry() -> bool:
    try:
        return importlib.util.find_spec("opentelemetry.exporter.otlp.proto.http") is not None
    except ImportError:
        return False
