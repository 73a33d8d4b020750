"""The finding kinds, one for each detector in `findings.registry`, and the detectors' thresholds."""

from typing import Annotated, Literal, get_args

from msgspec import Meta

from agenttrace.settings.base import SettingsSection

FindingKind = Literal[
    "tool_loop",
    "repeated_prompt",
    "retry_storm",
    "hidden_tool_error",
    "context_truncated",
    "context_near_limit",
    "reply_cut_off",
    "ungrounded_id",
    "cache_break",
    "cost_outlier",
]
FINDING_KINDS: tuple[str, ...] = get_args(FindingKind)


class FindingSettings(SettingsSection, frozen=True):
    ignore: Annotated[tuple[FindingKind, ...], Meta(description="Finding kinds to disable.")] = ()
    loop_repeats: Annotated[
        int, Meta(ge=2, le=30, description="Number of identical tool calls with identical results that form a loop.")
    ] = 3
    loop_polls: Annotated[
        int,
        Meta(
            ge=2,
            le=30,
            description="Replaces `loop_repeats` for calls that normally repeat, such as polls, waits and key presses.",
        ),
    ] = 8
    loop_cycle: Annotated[
        int, Meta(ge=1, le=16, description="Maximum length, in steps, of a cycle that is detected as a loop.")
    ] = 4
    loop_similarity: Annotated[
        float, Meta(gt=0, le=1, description="Fraction of words that two queries must share to count as a repetition.")
    ] = 0.6
    prompt_repeats: Annotated[
        int,
        Meta(
            ge=2,
            le=1000,
            description="Number of times that one request must be answered within `window_seconds` to be reported.",
        ),
    ] = 5
    retry_attempts: Annotated[
        int, Meta(ge=2, description="Number of failed attempts of one call that form a retry storm.")
    ] = 4
    retry_calls: Annotated[
        int,
        Meta(
            ge=2,
            le=1000,
            description="Number of calls with failed retries, under one API key and within `window_seconds`, "
            "that form a retry storm.",
        ),
    ] = 10
    window_seconds: Annotated[
        float, Meta(gt=0, description="Length of the time window for `prompt_repeats` and `retry_calls`.")
    ] = 60
    context_share: Annotated[
        float, Meta(gt=0, le=1, description="Fraction of the model's context window at which a prompt is reported.")
    ] = 0.9
    cache_tokens: Annotated[
        int, Meta(ge=1, description="Minimum number of cached tokens that must be lost to report a cache break.")
    ] = 1024
    outlier_factor: Annotated[
        float, Meta(gt=1, description="Multiple of the agent's median at which a trace is reported as a cost outlier.")
    ] = 5
    baseline_traces: Annotated[
        int,
        Meta(ge=2, le=100, description="Number of traces that an agent must complete before outliers are reported."),
    ] = 10
