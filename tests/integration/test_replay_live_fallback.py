"""`replay.on_miss: live` through a running proxy."""

import json
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from agenttrace.proxy.launch import launched
from agenttrace.settings.load import load_settings
from tests.support.harness import build_completion
from tests.support.replay import build_chat_body


def test_replay_forwards_only_changed_requests_with_real_api_key(tmp_path):
    upstream_requests = []

    class ProviderHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            prompt = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][0]["content"]
            upstream_requests.append((prompt, self.headers["authorization"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(build_completion(prompt)).encode())

    def run_agent(prompts, replay=None, **flags):
        settings = load_settings(flags={"data": str(tmp_path), "upstream": upstream_url, **flags})
        with launched(settings, ["agent"], replay=replay, environ={"OPENAI_API_KEY": "real"}) as launch:
            headers = {"authorization": launch.environment["OPENAI_API_KEY"]}
            url = launch.variables["OPENAI_BASE_URL"] + "/chat/completions"
            for prompt in prompts:
                request = urllib.request.Request(url, json.dumps(build_chat_body(prompt)).encode(), headers)
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                    assert json.load(response)["choices"][0]["message"]["content"] == prompt

    with HTTPServer(("127.0.0.1", 0), ProviderHandler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        upstream_url = f"http://127.0.0.1:{server.server_port}"
        run_agent(["one", "two"])
        run_agent(["one", "changed"], "last", **{"replay.on_miss": "live"})
        server.shutdown()
    assert upstream_requests == [("one", "real"), ("two", "real"), ("changed", "real")]
