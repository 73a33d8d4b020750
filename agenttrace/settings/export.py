"""Settings for exporting traces to other systems."""

from typing import Annotated

from msgspec import Meta, field

from agenttrace.settings.base import SettingsSection


class OtlpSettings(SettingsSection, frozen=True):
    endpoint: Annotated[
        Annotated[str, Meta(pattern="^https?://")] | None,
        Meta(description="Traces URL of an OTLP/HTTP collector.", examples=["http://127.0.0.1:4318/v1/traces"]),
    ] = None
    enabled: Annotated[
        bool | None,
        Meta(
            description="Export traces while recording. By default, export is enabled if `endpoint` is set, "
            "and under `serve` also if OTEL_EXPORTER_OTLP_ENDPOINT is set."
        ),
    ] = None
    content: Annotated[bool, Meta(description="Include masked prompts, replies and tool data in spans.")] = False


class ExportSettings(SettingsSection, frozen=True):
    otlp: OtlpSettings = field(default_factory=OtlpSettings)
