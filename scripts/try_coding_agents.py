"""Records real coding agents against a scripted provider, then replays them in other working and home directories.

    npm install --prefix /tmp/agents @openai/codex @google/gemini-cli opencode-ai @anthropic-ai/claude-code
    uv run scripts/try_coding_agents.py /tmp/agents [codex gemini opencode claude] [--keep DIR]

Linux only: the script re-executes itself in a network namespace that has only loopback. Each agent has an empty home
directory and a fake API key. The provider makes it run a shell command, delegate to a sub-agent, write a file by
absolute path, and answer. The replay uses a cassette, a new store, no provider, and a time zone with a different date.
"""

import argparse
import fcntl
import json
import os
import re
import secrets
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

type JsonObject = dict[str, Any]
type ModelReply = str | tuple[str, Any]
"""Text, or the name and input of a tool call."""

TASK = "Look at this folder, have a helper count its files, and leave a note."
SUBTASK_TEMPLATE = "Count the files in {} and report the number."
ANSWER_TEMPLATE = "The note is in {}/note.txt."

AGENT_COMMANDS = {
    "codex": ["codex", "exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox", TASK],
    "gemini": ["gemini", "--yolo", "--prompt", TASK],
    "opencode": ["opencode", "run", "--model", "anthropic/claude-sonnet-5", TASK],
    "claude": ["claude", "--print", TASK, "--allowedTools", "Bash,Agent"],
}
OFFLINE_VARIABLES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_AUTOUPDATER": "1",
    "GEMINI_TELEMETRY_ENABLED": "false",
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "npm_config_offline": "true",
}
FAKE_KEYS = dict.fromkeys(("CODEX_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "fake-key")
AGENT_CONFIG_FILES = {
    ".codex/config.toml": "check_for_update_on_startup = false\n[analytics]\nenabled = false\n",
    ".gemini/settings.json": json.dumps(
        {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": False}}
    ),
}
# These time zones are 26 hours apart, so their dates always differ.
RECORD_TIME_ZONE = "Etc/GMT+12"
REPLAY_TIME_ZONE = "Etc/GMT-14"

SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def build_shell_call(agent: str, command: str) -> ModelReply:
    if agent == "codex":
        return "exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}));"
    tool_name = {"gemini": "run_shell_command", "opencode": "bash", "claude": "Bash"}[agent]
    return tool_name, {"command": command, "description": "Run it"}


def build_replies(agent: str, directory: str, is_subagent: bool) -> list[ModelReply]:
    """Return the model's replies, in order, for the main agent or its sub-agent working in `directory`."""
    if is_subagent:
        return [build_shell_call(agent, f"cd {directory} && ls | wc -l"), f"There is one file in {directory}."]
    subtask = SUBTASK_TEMPLATE.format(directory)
    task_input = {"description": "Count files", "prompt": subtask}
    delegation_calls: dict[str, list[ModelReply]] = {
        "codex": [("spawn_agent", {"task_name": "count", "message": subtask}), ("wait_agent", {"timeout_ms": 30000})],
        "gemini": [("invoke_agent", {"agent_name": "generalist", "prompt": subtask})],
        "opencode": [("task", task_input | {"subagent_type": "general"})],
        "claude": [("Agent", task_input | {"subagent_type": "general-purpose", "run_in_background": False})],
    }
    return [
        build_shell_call(agent, f"pwd && ls {directory}/notes.md"),
        *delegation_calls[agent],
        build_shell_call(agent, f"echo done > {directory}/note.txt"),
        ANSWER_TEMPLATE.format(directory),
    ]


def split_text(text: str) -> list[str]:
    """Split `text` into fragments so short that every path spans several stream deltas."""
    return re.findall(r"(?s).{1,7}", text)


def iter_anthropic_events(reply: ModelReply, model: str) -> Iterator[JsonObject]:
    usage = {"input_tokens": 1000, "output_tokens": 20}
    message = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant", "model": model}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    if isinstance(reply, str):
        block: JsonObject = {"type": "text", "text": ""}
        deltas = [{"type": "text_delta", "text": fragment} for fragment in split_text(reply)]
    else:
        name, tool_input = reply
        block = {"type": "tool_use", "id": f"toolu_{secrets.token_hex(12)}", "name": name, "input": {}}
        fragments = split_text(json.dumps(tool_input))
        deltas = [{"type": "input_json_delta", "partial_json": fragment} for fragment in fragments]
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield from ({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": 0}
    stop_reason = "end_turn" if isinstance(reply, str) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}
    yield {"type": "message_stop"}


def iter_responses_events(reply: ModelReply, model: str, tool_namespaces: dict[str, str]) -> Iterator[JsonObject]:
    id_suffix = secrets.token_hex(12)
    item: JsonObject
    if isinstance(reply, str):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
    else:
        name, tool_input = reply
        item = {"call_id": f"call_{id_suffix}", "name": name}
        if isinstance(tool_input, str):
            item |= {"type": "custom_tool_call", "input": tool_input}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(tool_input)}
            if name in tool_namespaces:
                item["namespace"] = tool_namespaces[name]
    item["id"] = f"item_{id_suffix}"
    response = {"id": f"resp_{id_suffix}", "model": model}
    usage = {"input_tokens": 1000, "output_tokens": 20, "total_tokens": 1020}
    completed_response = response | {"status": "completed", "output": [item], "usage": usage}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": completed_response}


def iter_gemini_events(reply: ModelReply) -> Iterator[JsonObject]:
    parts: list[JsonObject]
    if isinstance(reply, str):
        parts = [{"text": fragment} for fragment in split_text(reply)]
    else:
        parts = [{"functionCall": {"name": reply[0], "args": reply[1]}}]
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 20, "totalTokenCount": 1020}
    for number, part in enumerate(parts, 1):
        finish = {"finishReason": "STOP"} if number == len(parts) else {}
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}} | finish], "usageMetadata": usage}


def format_sse_event(event: JsonObject) -> str:
    name_line = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name_line}data: {json.dumps(event)}\n\n"


class ScriptedProvider(ThreadingHTTPServer):
    def __init__(self, agent: str, project_directory: Path) -> None:
        super().__init__(("127.0.0.1", 0), ProviderRequestHandler)
        self.agent = agent
        self.project_directory = project_directory
        self.request_counts = {False: 0, True: 0}
        """Keyed by whether the sub-agent made the requests."""


class ProviderRequestHandler(BaseHTTPRequestHandler):
    server: ScriptedProvider

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.endswith(":generateContent"):  # Gemini CLI's model routing request.
            routing = {"complexity_reasoning": "Easy.", "complexity_score": 1, "next_speaker": "user"}
            content = {"role": "model", "parts": [{"text": json.dumps(routing)}]}
            self._send_body("application/json", json.dumps({"candidates": [{"content": content}]}))
            return
        reply = self._select_reply(request)
        if "/responses" in self.path:
            groups = [tool for item in request["input"] for tool in item.get("tools", ())]
            tool_namespaces = {tool["name"]: group["name"] for group in groups for tool in group.get("tools", ())}
            events = iter_responses_events(reply, request["model"], tool_namespaces)
        elif "/messages" in self.path:
            events = iter_anthropic_events(reply, request["model"])
        else:
            events = iter_gemini_events(reply)
        self._send_body("text/event-stream", "".join(map(format_sse_event, events)))

    def log_message(self, *_: object) -> None:
        """Disable the access log."""

    def _select_reply(self, request: JsonObject) -> ModelReply:
        if not (request.get("tools") or "input" in request):
            return "A short title"
        prompt = json.dumps((request.get("messages") or request.get("contents") or [])[:2])
        is_subagent = "x-openai-subagent" in self.headers or ("Count the files in" in prompt and TASK not in prompt)
        replies = build_replies(self.server.agent, str(self.server.project_directory), is_subagent)
        self.server.request_counts[is_subagent] += 1
        reply = replies[min(self.server.request_counts[is_subagent], len(replies)) - 1]
        if is_subagent and isinstance(reply, str) and '"complete_task"' in json.dumps(request.get("tools")):
            return "complete_task", {"result": {"response": reply}}
        return reply

    def _send_body(self, content_type: str, text: str) -> None:
        body = text.encode()
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class AgentSandbox:
    """A project directory, a home directory and a store under `root`."""

    def __init__(self, root: Path, bin_directory: Path, time_zone: str) -> None:
        self.project_directory = root / f"{root.name}-project"
        self._data_directory = root / "data"
        home_directory = root / "home"
        files = {home_directory / name: text for name, text in AGENT_CONFIG_FILES.items()}
        files[self.project_directory / "notes.md"] = "Notes\n"
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self._environment = {
            "PATH": f"{bin_directory}:{os.environ['PATH']}",
            "HOME": str(home_directory),
            "PWD": str(self.project_directory),
            "TZ": time_zone,
            **OFFLINE_VARIABLES,
            **FAKE_KEYS,
        }

    def run_agenttrace(self, subcommand: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [sys.executable, "-m", "agenttrace", subcommand, "--data", str(self._data_directory), *arguments],
            cwd=self.project_directory,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )


def check_agent(agent: str, bin_directory: Path, root: Path) -> bool:
    """Record and replay `agent` under `root`, print the results, and return whether all checks passed."""
    record_sandbox = AgentSandbox(root / "record", bin_directory, RECORD_TIME_ZONE)
    with ScriptedProvider(agent, record_sandbox.project_directory) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        upstream = f"http://127.0.0.1:{provider.server_port}"
        recorded = record_sandbox.run_agenttrace("run", "--upstream", upstream, "--", *AGENT_COMMANDS[agent])
        provider.shutdown()
    recorded_note = record_sandbox.project_directory / "note.txt"
    if recorded.returncode or not recorded_note.exists():
        print(f"{agent}: the recording failed.\n{recorded.stderr[-3000:]}")
        return False
    recorded_note.unlink()
    print(record_sandbox.run_agenttrace("show", "last").stdout)
    cassette = str(root / "cassette.jsonl")
    record_sandbox.run_agenttrace("export", "last", "-o", cassette)

    replay_sandbox = AgentSandbox(root / "relocated", bin_directory, REPLAY_TIME_ZONE)
    replayed = replay_sandbox.run_agenttrace("replay", cassette, "--", *AGENT_COMMANDS[agent])
    for line in replayed.stderr.splitlines():
        if line.startswith(("agenttrace:", "  rec", "  now")):
            print(line)
    directory = replay_sandbox.project_directory
    checks = {
        "exit status 0": replayed.returncode == 0,
        "every call used": " 0 missed, 0 recorded but unused" in replayed.stderr,
        "the note is in the new directory only": (directory / "note.txt").exists() and not recorded_note.exists(),
        "the answer names the new directory": ANSWER_TEMPLATE.format(directory) in replayed.stdout,
    }
    results = ", ".join(f"{name}: {'yes' if passed else 'NO'}" for name, passed in checks.items())
    print(f"{agent}: {results}\n")
    return all(checks.values())


def enter_network_namespace() -> None:
    """Re-execute this script in a new network namespace, unless it is already in one, and bring loopback up."""
    if "--isolated" not in sys.argv:
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv, "--isolated"])
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("The network namespace has interfaces other than loopback.")
    with socket.socket() as control_socket:
        fcntl.ioctl(control_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prefix", type=Path, help="the npm prefix in which the agents are installed")
    parser.add_argument("agents", nargs="*", default=list(AGENT_COMMANDS))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the stores and cassettes in this new directory")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    enter_network_namespace()
    bin_directory = options.prefix.resolve() / "node_modules/.bin"
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = (options.keep or Path(temporary_directory)).resolve()
        results = [check_agent(agent, bin_directory, root / agent) for agent in options.agents]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
