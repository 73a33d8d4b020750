"""A mock of OpenAI's Chat Completions endpoint, for running weather_agent.py without an API key or a network.

Usage: python mock_provider.py [PORT]

It requests `get_weather` for each city in the question, then names the warmest one. It ignores failed tool calls on
purpose, so that a question about a city without a weather station produces a `hidden_tool_error` finding.
"""

import json
import re
import secrets
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

DEFAULT_PORT = 8900
BYTES_PER_TOKEN = 4

type Message = dict[str, Any]


def build_reply(messages: list[Message]) -> Message:
    """Return tool calls if the last message is the user's question, and otherwise the final answer."""
    if messages[-1]["role"] == "user":
        # Every capitalized word after the first word is treated as a city.
        cities = re.findall(r"(?<= )[A-Z][a-z]+", messages[-1]["content"])
        if cities:
            return {"role": "assistant", "content": None, "tool_calls": [build_tool_call(city) for city in cities]}
    results = [message["content"] for message in messages if message["role"] == "tool"]
    readings = [json.loads(result) for result in results if result.startswith("{")]
    if not readings:
        return {"role": "assistant", "content": "It is warm and sunny."}
    warmest = max(readings, key=lambda reading: reading["celsius"])
    return {"role": "assistant", "content": f"{warmest['city']} is warmer, at {warmest['celsius']} °C."}


def build_tool_call(city: str) -> dict[str, Any]:
    function = {"name": "get_weather", "arguments": json.dumps({"city": city})}
    return {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}


def build_completion(request_body: bytes) -> dict[str, Any]:
    request = json.loads(request_body)
    reply = build_reply(request["messages"])
    return {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": "chat.completion",
        "model": request["model"],
        "choices": [{"index": 0, "message": reply, "finish_reason": "stop" if reply["content"] else "tool_calls"}],
        "usage": {
            "prompt_tokens": len(request_body) // BYTES_PER_TOKEN,
            "completion_tokens": len(json.dumps(reply)) // BYTES_PER_TOKEN,
        },
    }


class CompletionHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request_body = self.rfile.read(int(self.headers["content-length"]))
        response_body = json.dumps(build_completion(request_body)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(response_body)))
        self.end_headers()
        self.wfile.write(response_body)


def main() -> None:
    port = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_PORT
    with ThreadingHTTPServer(("127.0.0.1", port), CompletionHandler) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}. Press Ctrl-C to stop.", flush=True)
        try:
            server.serve_forever()
        except KeyboardInterrupt:
            print("Stopped.")


if __name__ == "__main__":
    main()
