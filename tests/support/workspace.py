"""Runs proxies and commands as subprocesses, with every built-in upstream redirected to a mock provider.

    with MockProvider() as provider:
        workspace = Workspace(tmp_path, provider)      # Further keyword arguments go into the config file.
        with workspace.run_proxy("relay") as proxy:    # Or "mitm". It listens on a free port.
            proxy.post("/v1/chat/completions", {...})  # Or openai.OpenAI(base_url=proxy.base_url, ...).
        workspace.list_rows("calls")
        workspace.run_cli("run", "--", sys.executable, "agent.py")

`Workspace.launch_in_process` runs a proxy in the test's own process.
"""

import contextlib
import http.client
import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

from agenttrace.proxy.launch import LaunchedProxy, launched
from agenttrace.proxy.providers import BUILT_IN_PROVIDERS
from agenttrace.settings import Settings
from agenttrace.settings.load import load_settings
from agenttrace.storage.store import DATABASE_FILE
from tests.support.mock_provider import WAIT_TIMEOUT_SECONDS

TRANSPORTS = ("relay", "mitm")
API_KEY = "sk-test-0123456789abcdefghijklmnop"
MITM_SCRIPT_PATH = Path(__file__).parents[2] / "agenttrace" / "proxy" / "mitm" / "script.py"

type StringMap = dict[str, str]
type RequestBody = dict[str, Any] | bytes | None


class _Provider(Protocol):
    url: str


def wait_until[T](condition: Callable[[], T | None]) -> T:
    """Poll `condition` and return its first truthy result. Fail after `WAIT_TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition not met within {WAIT_TIMEOUT_SECONDS} s"
        time.sleep(0.02)
    return result


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def build_chat_request(text: object = "Hello?", **options: object) -> dict[str, Any]:
    return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}], **options}


class Workspace:
    """A working directory with a config file and a data directory.

    The upstream `openai` is `provider.url`, and every other built-in upstream is `<provider.url>/<name>`.
    """

    def __init__(self, directory: str | Path, provider: _Provider, **config: Any) -> None:
        self.directory = Path(directory)
        self.provider = provider
        self.data_directory = self.directory / "data"
        self.config_path = self.directory / "agenttrace.yaml"
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
            "HOME": str(self.directory),
            "AGENTTRACE_DATA": str(self.data_directory),
            "AGENTTRACE_CONFIG": str(self.config_path),
        }
        self.write_config(**config)

    def write_config(self, upstreams: dict[str, Any] | None = None, **config: object) -> None:
        """Overwrite the config file. `upstreams` is merged over the redirected built-in upstreams."""
        redirected = {
            name: {"url": self.provider.url + ("" if name == "openai" else f"/{name}"), "priced_as": built_in.url}
            for name, built_in in BUILT_IN_PROVIDERS.items()
        }
        self.config_path.write_text(json.dumps({"upstreams": redirected | (upstreams or {}), **config}))

    def load_settings(self, **overrides: object) -> Settings:
        return load_settings(self.config_path, {"data": str(self.data_directory), **overrides})

    def launch_in_process(
        self, *command: str, env: StringMap | None = None, **options: Any
    ) -> contextlib.AbstractContextManager[LaunchedProxy]:
        return launched(self.load_settings(), command, environ=self.environment | (env or {}), **options)

    def start_process(self, *command: str, env: StringMap | None = None, **options: Any) -> subprocess.Popen[Any]:
        return subprocess.Popen(command, env=self.environment | (env or {}), cwd=self.directory, **options)

    def run_cli(
        self, *arguments: object, env: StringMap | None = None, input: str = "", **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Run `agenttrace` to completion, and capture its output as text."""
        environment = self.environment | (env or {})
        command = [sys.executable, "-m", "agenttrace", *map(str, arguments)]
        options |= {"input": input, "capture_output": True, "text": True, "timeout": WAIT_TIMEOUT_SECONDS * 2}
        return subprocess.run(command, env=environment, cwd=self.directory, **options)

    def list_rows(self, subcommand: str = "calls") -> list[dict[str, Any]]:
        """Return the output of `agenttrace <subcommand> --json`."""
        result = self.run_cli(subcommand, "--json")
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def run_query(self, sql: str, *parameters: object) -> list[dict[str, Any]]:
        with contextlib.closing(sqlite3.connect(self.data_directory / DATABASE_FILE)) as db:
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(sql, parameters)]

    def wait_for_call_row(self, call_id: str) -> dict[str, Any]:
        """Poll the database until it has the call's row. This is much faster than `list_rows`."""
        return wait_until(lambda: self.run_query("SELECT * FROM calls WHERE id = ?", call_id))[0]

    def spawn_proxy(
        self,
        transport: str,
        output: IO[str] | int,
        *arguments: str,
        replay: str | None = None,
        env: StringMap | None = None,
        mode: str | None = None,
        script: Path = MITM_SCRIPT_PATH,
    ) -> subprocess.Popen[Any]:
        """Start `agenttrace serve`, or mitmdump with `script`. The default `mode` is reverse, to the provider."""
        if transport == "relay":
            command = ["agenttrace", "serve", "--port=0", *([f"--replay={replay}"] if replay else [])]
        else:
            command = ["mitmdump", "-s", str(script), "--listen-host=127.0.0.1", "-p", "0", "--flow-detail=0"]
            command += [f"--mode={mode or 'reverse:' + self.provider.url}", f"--set=confdir={self.directory / 'mitm'}"]
            command += [f"--set=agenttrace_replay={replay}"] if replay else []
        env = {"PYTHONUNBUFFERED": "1", **(env or {})}
        return self.start_process(*command, *arguments, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    @contextlib.contextmanager
    def run_proxy(self, transport: str, *arguments: str, **options: Any) -> Iterator[ProxyProcess]:
        """Call `spawn_proxy`, wait until the proxy listens, and send it SIGTERM on exit."""
        log_path = self.directory / f"{transport}-{time.monotonic_ns()}.log"
        with log_path.open("w") as output:
            process = self.spawn_proxy(transport, output, *arguments, **options)
        try:
            yield ProxyProcess(transport, process, log_path)
        finally:
            process.terminate()
            try:
                process.wait(WAIT_TIMEOUT_SECONDS)
            finally:
                process.kill()


@dataclass
class ProxyResponse:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def call_id(self) -> str:
        return self.headers["x-agenttrace-call"]


class ProxyProcess:
    """A running proxy, with an HTTP client for it. The constructor blocks until the proxy listens."""

    def __init__(self, transport: str, process: subprocess.Popen[Any], log_path: Path) -> None:
        self.transport = transport
        self.process = process
        self._log_path = log_path
        self.port = wait_until(self._find_port_in_log)
        self.url = f"http://127.0.0.1:{self.port}"
        self.openai_prefix = "/openai" if transport == "relay" else ""
        """The path prefix that routes to the upstream `openai`."""
        self.base_url = f"{self.url}{self.openai_prefix}/v1"

    @property
    def log(self) -> str:
        return self._log_path.read_text()

    def connect(self) -> contextlib.closing[http.client.HTTPConnection]:
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=WAIT_TIMEOUT_SECONDS))

    @contextlib.contextmanager
    def open_request(
        self, path: str, body: RequestBody = None, headers: StringMap | None = None, method: str | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        """Send a request to `path`, with no prefix added, and yield the unread response. A dict is sent as JSON."""
        if isinstance(body, dict):
            body = json.dumps(body).encode()
        headers = {"authorization": f"Bearer {API_KEY}", "content-type": "application/json", **(headers or {})}
        with self.connect() as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            with connection.getresponse() as response:
                yield response

    def send_request(
        self, path: str, body: RequestBody = None, headers: StringMap | None = None, method: str | None = None
    ) -> ProxyResponse:
        with self.open_request(path, body, headers, method) as response:
            return ProxyResponse(response.status, response.headers, response.read())

    def post(self, path: str, body: RequestBody, headers: StringMap | None = None) -> ProxyResponse:
        """Send a request to a `path` of the upstream `openai`, such as `/v1/chat/completions`."""
        return self.send_request(self.openai_prefix + path, body, headers)

    def _find_port_in_log(self) -> int | None:
        """Return the listening port, or None if the proxy has not logged it yet."""
        is_running = self.process.poll() is None
        match = re.search(r"(?:is on http://|listening at )[\d.*]+:(\d+)", self.log)
        assert match or is_running, f"the proxy exited during start-up:\n{self.log}"
        return int(match[1]) if match else None
