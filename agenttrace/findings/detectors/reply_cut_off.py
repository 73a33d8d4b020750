"""`reply_cut_off`: a reply was truncated by an output token limit."""

from agenttrace.domain.call import AnalyzedCall
from agenttrace.enums import Decision, TraceVerdict
from agenttrace.findings.base import Finding, ResponseDetector

# A request with a limit this low is testing an API key or reading a classification label, and expects truncation.
_MAX_PROBE_TOKENS = 5


class ReplyCutOffDetector(ResponseDetector):
    kind = "reply_cut_off"
    verdict = TraceVerdict.DEGRADED

    def detect(self, call: AnalyzedCall) -> Finding | None:
        limit = call.request.options.max_output_tokens
        if call.result.decision != Decision.CUT_OFF or (limit is not None and limit <= _MAX_PROBE_TOKENS):
            return None
        message = call.result.reply.message
        template = "The reply at {steps} was cut off by "
        template += "its limit of {limit:,} tokens" if limit else "the model's length limit"
        if message.tool_calls:
            template += " during a call to {tool}"
        elif message.text:
            template += "{ending}"
        else:
            template += " before the answer began"
        return Finding(
            cause=f"{call.trace.id} {limit}",
            template=template + ". Raise the limit, or request a shorter reply.",
            steps=[call.step],
            values={"limit": limit, "tool": message.tool_calls[-1].name if message.tool_calls else None},
            quotes={"ending": "…" + message.text[-60:]},
        )
