"""A client and a provider for a streamed tool loop, in each chat dialect and with each form of server-side history."""

import json
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any

from tests.support.provider_payloads import (
    JsonObject,
    build_chat_chunk,
    build_gemini_response,
    encode_aws_event,
    encode_compact_json,
    encode_sse,
)

PATHS_BY_STYLE = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "previous_response_id": "/v1/responses",
    "conversation": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:streamGenerateContent",
    "bedrock": "/model/m/converse-stream",
    "bedrock-anthropic": "/model/anthropic.claude-m/invoke-with-response-stream",
}


@dataclass
class StreamedConversation:
    style: str
    task: str
    step_count: int = 0
    history: list[JsonObject] = field(default_factory=list)
    previous_response_id: str | None = None

    @property
    def path(self) -> str:
        return PATHS_BY_STYLE[self.style]

    @property
    def body(self) -> JsonObject:
        instructions = f"You work on {self.task}."
        if self.style == "gemini":
            first_entry = {"role": "user", "parts": [{"text": self.task}]}
            return {"systemInstruction": {"parts": [{"text": instructions}]}, "contents": [first_entry, *self.history]}
        if self.style == "bedrock":
            first_entry = {"role": "user", "content": [{"text": self.task}]}
            return {"system": [{"text": instructions}], "messages": [first_entry, *self.history]}
        options = {"model": "m", "stream": True}
        entries = [{"role": "user", "content": self.task}, *self.history]
        if self.style == "chat":
            return options | {"messages": [{"role": "system", "content": instructions}, *entries]}
        if self.style.endswith("anthropic"):
            return options | {"system": instructions, "messages": entries}
        if self.style == "conversation":
            options["conversation"] = f"conv {self.task}"
        elif self.style == "previous_response_id" and self.previous_response_id:
            options["previous_response_id"] = self.previous_response_id
        return options | {"instructions": instructions, "input": entries if self.style == "responses" else entries[-1:]}

    def add_tool_step(self, argument: str) -> bytes:
        """Return a stream that calls a tool with `argument`, and append the call and its result to the history."""
        self.step_count += 1
        call_id = f"call_{self.step_count}"
        arguments = {"task": argument}
        if self.style == "chat":
            call: Any = {"id": call_id, "function": {"name": "work", "arguments": json.dumps(arguments)}}
            result: Any = {"role": "tool", "tool_call_id": call_id, "content": "done"}
            self.history += [{"role": "assistant", "tool_calls": [call]}, result]
            return encode_sse(build_chat_chunk({"tool_calls": [call]}), build_chat_chunk({}, "tool_calls"), b"[DONE]")
        if self.style == "gemini":
            call = {"functionCall": {"name": "work", "args": arguments}}
            result = {"functionResponse": {"name": "work", "response": {"output": "done"}}}
            self.history += [{"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}]
            return encode_sse(build_gemini_response(call, finishReason="STOP"))
        if self.style == "bedrock":
            call = {"toolUse": {"toolUseId": call_id, "name": "work", "input": arguments}}
            result = {"toolResult": {"toolUseId": call_id, "content": [{"text": "done"}]}}
            self.history += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
            start = encode_aws_event("contentBlockStart", {"contentBlockIndex": 0, "start": call})
            return start + encode_aws_event("messageStop", {"stopReason": "tool_use"})
        if self.style.endswith("anthropic"):
            call = {"type": "tool_use", "id": call_id, "name": "work", "input": arguments}
            result = {"type": "tool_result", "tool_use_id": call_id, "content": "done"}
            self.history += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
            events = {"type": "content_block_start", "index": 0, "content_block": call}, {"type": "message_stop"}
            if self.style == "anthropic":
                return encode_sse(*events)
            payloads = [{"bytes": b64encode(encode_compact_json(event)).decode()} for event in events]
            return b"".join(encode_aws_event("chunk", payload) for payload in payloads)
        call = {"type": "function_call", "call_id": call_id, "name": "work", "arguments": json.dumps(arguments)}
        self.history += [call, {"type": "function_call_output", "call_id": call_id, "output": "done"}]
        self.previous_response_id = f"resp {self.task} {self.step_count}"
        response = {"id": self.previous_response_id, "status": "completed", "output": [call]}
        return encode_sse({"type": "response.completed", "response": response})
