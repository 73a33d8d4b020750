"""`context_near_limit`: a prompt nearly fills the model's context window."""

from agenttrace.domain.call import AnalyzedCall
from agenttrace.findings.base import Finding, ResponseDetector

# No context window is assumed to be smaller than this, so short prompts need no lookup.
_MIN_WINDOW_TOKENS = 512


class ContextNearLimitDetector(ResponseDetector):
    kind = "context_near_limit"

    def detect(self, call: AnalyzedCall) -> Finding | None:
        usage = call.billing.usage
        threshold = self.settings.context_share
        if not usage or not call.result.decision or usage.input_tokens < _MIN_WINDOW_TOKENS * threshold:
            return None
        window = self.pricer.get_context_window(call.priced_as, call.model)
        # If the model answered a prompt that exceeds `window`, the listed window is wrong.
        if not window or not threshold * window <= usage.input_tokens <= window:
            return None
        # With provider-run tools, `input_tokens` is the sum of the prompts of several model invocations.
        if call.result.reply.message.has_provider_calls:
            return None
        share = usage.input_tokens / window
        return Finding(
            cause=call.trace.id,
            template=(
                "The prompt at {steps} has {tokens:,} tokens, {share:.0%} of the {window:,}-token context window of "
                "{model}. Compact the history or shorten the tool results before it exceeds the window."
            ),
            steps=[call.step],
            values={"tokens": usage.input_tokens, "window": window, "share": share, "model": call.model},
        )
