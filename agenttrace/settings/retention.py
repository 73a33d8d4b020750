"""Settings for how long sessions are retained."""

from typing import Annotated, Literal

from msgspec import Meta

from agenttrace.settings.base import SettingsSection

_Days = Annotated[float, Meta(ge=0, le=36_500)]


class RetentionSettings(SettingsSection, frozen=True):
    whole_days: Annotated[
        _Days | None,
        Meta(description="Days to keep a session's full content, counted from its last call.", examples=[3]),
    ] = None
    summary_days: Annotated[
        _Days | None,
        Meta(
            description="Days to keep a session's summaries, counted from its last call. "
            "Ids, costs and error codes are kept indefinitely.",
            examples=[30],
        ),
    ] = None
    sample: Annotated[
        float,
        Meta(
            ge=0,
            le=1,
            description="Fraction of successful sessions that keep their full content. "
            "The others are reduced to summaries once they have ended.",
        ),
    ] = 1.0
    spare: Annotated[
        tuple[Literal["named", "findings"], ...],
        Meta(description="Sessions that are never pruned: those with a name (`named`) or a finding (`findings`)."),
    ] = ("named", "findings")

    def __post_init__(self) -> None:
        if self.summary_days is not None and self.summary_days < (self.whole_days or 0):
            raise ValueError("`summary_days` cannot be less than `whole_days`: both count from the last call")

    @property
    def is_enabled(self) -> bool:
        return self.whole_days is not None or self.summary_days is not None or self.sample < 1
