"""The list of detectors. Importing it compiles their patterns, so import it lazily.

To add a detector, write a module in `detectors/`, list it here, and add its kind and thresholds to `settings.findings`.
"""

from typing import Any

from agenttrace.findings.base import Detector
from agenttrace.findings.detectors import (
    cache_break,
    context_near_limit,
    context_truncated,
    cost_outlier,
    hidden_tool_error,
    repeated_prompt,
    reply_cut_off,
    retry_storm,
    tool_loop,
    ungrounded_id,
)

DETECTORS: tuple[type[Detector[Any]], ...] = (
    tool_loop.ToolLoopDetector,
    context_truncated.ContextTruncatedDetector,
    repeated_prompt.RepeatedPromptDetector,
    retry_storm.RetryStormDetector,
    hidden_tool_error.HiddenToolErrorDetector,
    context_near_limit.ContextNearLimitDetector,
    reply_cut_off.ReplyCutOffDetector,
    ungrounded_id.UngroundedIdDetector,
    cache_break.CacheBreakDetector,
    cost_outlier.CostOutlierDetector,
)
"""The detectors, in the order in which they run."""
