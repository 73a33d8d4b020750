"""A working directory in which AgentTrace runs as a user runs it, isolated from this machine's settings."""

import json
import lzma
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from tests.golden.exchanges import API_KEY, TIMEOUT_SECONDS

GOLDEN_DIRECTORY = Path(__file__).parent / "data"
VIEWER_TOKEN = "fake-viewer-token"
CASSETTE_KEY = "fake-cassette-key-for-golden-files"

# Every built-in upstream is listed, so that no request can reach a real provider.
UPSTREAM_NAMES = (
    *("openai", "anthropic", "gemini", "deepseek", "qwen", "qwen-intl", "moonshot", "moonshot-intl", "zhipu"),
    *("openrouter", "groq", "mistral", "xai", "together", "ollama", "chatgpt", "bedrock"),
)
# The models are fictional and priced here, so that no output depends on the installed price list.
# Costs are multiples of 2**-21 dollars, so their sums are exact. SQLite versions differ in how `SUM` rounds.
PRICE_UNIT = 1e6 / 2**21
PRICE = {
    "match": "*golden*",
    "input": 4 * PRICE_UNIT,
    "output": 16 * PRICE_UNIT,
    "cache_read": PRICE_UNIT,
    "cache_write": 5 * PRICE_UNIT,
    "context_window": 100_000,
}
MAINTENANCE_CONFIG = {
    "prices": {"models": [PRICE | {"input": 6 * PRICE_UNIT}]},
    "retention": {"whole_days": 1, "spare": []},
}


def wait_until(predicate, description):
    """Return the first truthy result of `predicate`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Timed out after {TIMEOUT_SECONDS} s waiting for {description}.")
        time.sleep(0.01)
    return result


def copy_decompressed(source_directory, target_directory):
    """Copy a directory tree, decompressing each `.xz` file."""
    for source in filter(Path.is_file, source_directory.rglob("*")):
        target = target_directory / source.relative_to(source_directory)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".xz":
            target.with_suffix("").write_bytes(lzma.decompress(source.read_bytes()))
        else:
            shutil.copyfile(source, target)


@dataclass
class Server:
    process: subprocess.Popen
    port: int


class Project:
    def __init__(self, directory, provider):
        self.directory = directory
        self.data_directory = directory / "store"
        self.database_path = self.data_directory / "agenttrace.db"
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
            "HOME": str(directory / "home"),
            "LOGNAME": "tester",
            "TZ": "UTC",
            "TIKTOKEN_CACHE_DIR": str(directory / "home"),
            "OPENAI_API_KEY": API_KEY,
        }
        upstreams = {
            name: {"url": f"http://127.0.0.1:{provider.server_port}/{name}", "priced_as": f"https://{name}.example"}
            for name in UPSTREAM_NAMES
        }
        config = {
            "data": self.data_directory.name,
            "upstreams": upstreams,
            "prices": {"models": [PRICE]},
            "privacy": {"aliases": {"env:OPENAI_API_KEY": "team-a"}},
        }
        (directory / "home").mkdir(parents=True)
        (directory / "agenttrace.yaml").write_text(json.dumps(config))
        (directory / "maintenance.yaml").write_text(json.dumps(config | MAINTENANCE_CONFIG))
        (directory / "system.txt").write_text("Answer in one sentence.")
        shutil.copyfile(Path(__file__).with_name("agent.py"), directory / "agent.py")

    def run_command(self, *arguments, check=True, **variables):
        result = subprocess.run(
            [sys.executable, "-m", "agenttrace", *map(str, arguments)],
            cwd=self.directory,
            env=self.environment | variables,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        assert not (check and result.returncode), f"{arguments} exited with {result.returncode}:\n{result.stderr}"
        return result

    def write_agent_script(self, exchanges):
        """Return the command that makes the agent send the requests of `exchanges`."""
        (self.directory / "script.json").write_text(json.dumps([asdict(exchange) for exchange in exchanges]))
        return ["python", "agent.py", "script.json"]

    @contextmanager
    def start_server(self, *arguments, **variables):
        """Run `serve` or `ui` on a free port. On exit, send SIGTERM and wait until it has written its records."""
        with tempfile.NamedTemporaryFile(dir=self.directory, suffix=".log") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "agenttrace", *map(str, arguments), "--port", "0"],
                cwd=self.directory,
                env=self.environment | variables,
                stdout=log,
                stderr=log,
            )

            def find_address():
                output = Path(log.name).read_text(errors="replace")
                assert process.poll() is None, f"{arguments} exited with {process.returncode}:\n{output}"
                return re.search(r"http://127\.0\.0\.1:(\d+)/_agenttrace/ui/", output)

            try:
                yield Server(process, int(wait_until(find_address, f"the address of {arguments}")[1]))
            finally:
                process.terminate()
                try:
                    process.wait(TIMEOUT_SECONDS)
                finally:
                    process.kill()
                    print(Path(log.name).read_text(errors="replace"), file=sys.stderr)

    def execute_sql(self, sql, *parameters):
        """Return the resulting rows as dictionaries."""
        with closing(sqlite3.connect(self.database_path, timeout=TIMEOUT_SECONDS, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(sql, parameters)]

    def read_tables(self):
        """Return every row of the database, by table name."""
        names = self.execute_sql("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name")
        return {row["name"]: self.execute_sql(f"SELECT * FROM {row['name']}") for row in names}
