"""A chat completions server on loopback that returns the demo's scripted replies."""

import json
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from agenttrace.demo.script import RATE_LIMITED_STEP, SCRIPTED_REPLIES

_LATENCY_SECONDS = 0.06
_RATE_LIMIT_ERROR = {"error": {"message": "Rate limit reached (scripted).", "type": "rate_limit_error"}}


@contextmanager
def serve_scripted_provider() -> Iterator[str]:
    """Serve for the duration of the block, and yield the server's URL."""
    rate_limited_steps = {RATE_LIMITED_STEP}

    class ScriptedRequestHandler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            request = json.loads(body)
            question = request["messages"][1]["content"]
            step_index = sum(message["role"] == "assistant" for message in request["messages"])
            time.sleep(_LATENCY_SECONDS)
            if (question, step_index) in rate_limited_steps:
                rate_limited_steps.remove((question, step_index))
                self._send_json(429, _RATE_LIMIT_ERROR)
            else:
                self._send_json(200, _build_completion(request["model"], question, step_index, len(body) // 4))

        def _send_json(self, status: int, value: object) -> None:
            body = json.dumps(value).encode()
            self.send_response_only(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), ScriptedRequestHandler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _build_completion(model: str, question: str, step_index: int, prompt_tokens: int) -> dict[str, Any]:
    replies = SCRIPTED_REPLIES[question]
    reply = replies[min(step_index, len(replies) - 1)]
    message: dict[str, Any] = {"role": "assistant", "content": reply}
    if not isinstance(reply, str):
        message |= {"content": None, "tool_calls": [_build_tool_call(name, arguments) for name, arguments in reply]}
    return {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": "chat.completion",
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}],
        "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": len(json.dumps(reply)) // 4},
    }


def _build_tool_call(name: str, arguments: dict[str, str]) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}
