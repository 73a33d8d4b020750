"""Records the scenarios into a store, a spool and cassettes."""

import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.golden.exchanges import send_exchange, send_request
from tests.golden.generator.scenarios import SCENARIOS
from tests.golden.project import CASSETTE_KEY, wait_until

STORE_KEY = "deadbeef" * 8
OTHER_STORE_KEY = "0badf00d" * 8


def write_key(data_directory, key):
    data_directory.mkdir()
    (data_directory / "key").write_text(f"{key}\n")


def backdate_clock(project, days):
    """Make `time.time` return a time `days` ago in the project's subprocesses.

    Some statuses change ten minutes after the last write. The store must be older than that when outputs are captured.
    """
    directory = project.directory / f"clock-{days}"
    directory.mkdir()
    source = f"import time\ntime.time = lambda real=time.time: real() - {days} * 86400\n"
    (directory / "sitecustomize.py").write_text(source)
    project.environment["PYTHONPATH"] = str(directory)


class ScenarioRecorder:
    def __init__(self, project, provider):
        self.project = project
        self.provider = provider

    def record_store(self, cassette_directory):
        project = self.project
        write_key(project.data_directory, STORE_KEY)
        backdate_clock(project, days=40)
        self.record_pruned_sessions()
        backdate_clock(project, days=31)
        self.record_sessions("metadata", AGENTTRACE_CONTENT="metadata")
        self.provider.pending += SCENARIOS["refund"]
        agent_command = project.write_agent_script(SCENARIOS["refund"])
        project.run_command("run", "--name", "refund", "--", *agent_command)
        project.run_command("search", "kettle")  # Leaves a search index that covers only the calls so far.
        backdate_clock(project, days=30)
        with project.start_server("serve"):  # With a second proxy, steps are numbered through `step_claims`.
            self.record_sessions("harbour")
        self.record_sessions("dialects", "masking", "errors", "findings", "costs", "tide")
        self.record_sessions("wind")
        project.run_command("replay", "refund", "--name", "refund-replay", "--", *agent_command)
        agent_command = project.write_agent_script(SCENARIOS["missed"])
        assert project.run_command(
            "replay", "harbour", "--name", "missed", "--", *agent_command, check=False
        ).returncode
        project.run_command("fork", "harbour", "--from", 2, "--key-env", "OPENAI_API_KEY")
        self.import_foreign_cassette()
        self.export_cassettes(cassette_directory)
        self.record_limited_sessions()

    def send_scenario(self, port, name):
        for exchange in SCENARIOS[name]:
            self.provider.pending.append(exchange)
            assert send_exchange(port, exchange) == exchange.response, exchange

    def record_sessions(self, *names, **variables):
        with self.project.start_server("serve", **variables) as server:
            for name in names:
                self.send_scenario(server.port, name)

    def record_pruned_sessions(self):
        project = self.project
        self.record_sessions("summarized", "deleted")
        backdate_clock(project, days=38)
        project.run_command("delete", "deleted", "--yes")
        project.run_command("prune", "--config", "maintenance.yaml")
        self.record_sessions("partly-pruned")
        backdate_clock(project, days=36)
        # Only an interrupted pruning leaves rows in `loose_artifacts`.
        project.execute_sql("CREATE TRIGGER fault BEFORE DELETE ON artifacts BEGIN SELECT RAISE(ABORT, 'fault'); END")
        assert project.run_command("prune", "--config", "maintenance.yaml", check=False).returncode
        project.execute_sql("DROP TRIGGER fault")

    def import_foreign_cassette(self):
        project = self.project
        write_key(project.directory / "other", OTHER_STORE_KEY)
        self.record_sessions("imported", AGENTTRACE_DATA="other")
        project.run_command("export", "imported", "-o", "imported.jsonl", "--data", "other")
        project.run_command("import", "imported.jsonl")

    def export_cassettes(self, directory):
        for name in ("refund", "dialects"):
            self.project.run_command("export", name, "-o", directory / f"{name}.jsonl")
        self.project.run_command(
            "export",
            "masking",
            "--sealed",
            "-o",
            directory / "masking.jsonl",
            AGENTTRACE_REPLAY_CASSETTE_KEY=CASSETTE_KEY,
        )

    def record_limited_sessions(self):
        """Record two limit stops, then kill the proxy during a call, which leaves a pending call and a reservation."""
        project = self.project
        (stalled,) = SCENARIOS["killed"]
        daily_limits = {f"AGENTTRACE_LIMITS_DAILY_PER_{scope}_MAX_CALLS": "1000" for scope in ("KEY", "USER")}
        with (
            ThreadPoolExecutor() as executor,
            project.start_server("serve", "--max-calls", 1, **daily_limits) as server,
        ):
            for allowed, refused in (SCENARIOS["limited"], SCENARIOS["resumed"]):
                self.provider.pending.append(allowed)
                assert send_exchange(server.port, allowed) == allowed.response
                assert send_exchange(server.port, refused)[0] == 400
            self.provider.pending.append(stalled)
            executor.submit(send_exchange, server.port, stalled)
            sql = "SELECT 1 FROM calls JOIN sessions s ON s.id = session_id WHERE s.name = 'killed'"
            wait_until(lambda: project.execute_sql(sql), "the pending call")
            server.process.kill()
        project.run_command("resume", "resumed")

    def record_spool(self):
        """Record while another connection holds the write lock, and stop the proxy before the lock is released."""
        project = self.project
        with (
            closing(sqlite3.connect(project.database_path, isolation_level=None)) as connection,
            project.start_server("serve") as server,
        ):
            connection.execute("BEGIN IMMEDIATE")
            self.send_scenario(server.port, "spooled")
            # The rest goes into a later batch.
            wait_until(lambda: send_request(server.port, "GET", "/_agenttrace/health", {})[0] == 503, "status 503")
            self.provider.pending += SCENARIOS["spooled-agent"]
            environment = project.environment | {"AGENTTRACE_URL": f"http://127.0.0.1:{server.port}/s/spooled"}
            command = project.write_agent_script(SCENARIOS["spooled-agent"])
            subprocess.run(command, cwd=project.directory, env=environment, check=True)
