"""Writes golden files with the AgentTrace that is installed in this interpreter. See ../README.md."""

import argparse
import json
import lzma
import shlex
import shutil
from dataclasses import asdict
from pathlib import Path

from tests.golden.exchanges import start_provider
from tests.golden.generator.queries import list_api_requests, list_commands
from tests.golden.generator.recording import ScenarioRecorder
from tests.golden.generator.scenarios import SCENARIOS
from tests.golden.project import VIEWER_TOKEN, Project, copy_decompressed
from tests.golden.snapshots import compute_row_changes, fetch_api_output, format_command_output, format_transcript

PROJECT_DIRECTORY = Path("/tmp/project")
# The scenarios that the tests send again.
SAVED_SCENARIOS = (
    "refund",
    "dialects",
    "masking",
    "errors",
    "findings",
    "costs",
    "imported",
    "limited",
    "continuations",
)


def save_data_directory(project, output_directory):
    """Copy the spool to `spool/` and all else to `store/`. The databases are mostly empty pages, so compress them."""
    project.execute_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    for source in filter(Path.is_file, project.data_directory.rglob("*")):
        assert not source.name.endswith("-wal"), f"{source} has not been checkpointed."
        subdirectory = "spool" if source.name.startswith("spool-") else "store"
        target = output_directory / subdirectory / source.relative_to(project.data_directory)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".db":
            target.with_suffix(".db.xz").write_bytes(lzma.compress(source.read_bytes()))
        else:
            shutil.copyfile(source, target)


def restore_store(project, output_directory):
    shutil.rmtree(project.data_directory)
    copy_decompressed(output_directory / "store", project.data_directory)


def capture_commands(project, output_directory):
    outputs = {}
    for command in list_commands(project):
        restore_store(project, output_directory)
        arguments = shlex.split(command)[1:]
        result = project.run_command(*arguments, check=False)
        assert result.stdout, f"{command} printed no JSON:\n{result.stderr}"
        outputs[command] = format_command_output(arguments, result.returncode, result.stdout)
    (output_directory / "commands.txt").write_text(format_transcript(outputs), encoding="utf-8")


def capture_api(project, output_directory):
    restore_store(project, output_directory)
    requests = list_api_requests(project)
    with project.start_server("ui", "--no-open", AGENTTRACE_TOKEN=VIEWER_TOKEN) as server:
        outputs = {request: fetch_api_output(project, server.port, request) for request in requests}
    (output_directory / "api.txt").write_text(format_transcript(outputs), encoding="utf-8")


def capture_spooled_rows(project, output_directory):
    restore_store(project, output_directory)
    copy_decompressed(output_directory / "spool", project.data_directory)
    before = project.read_tables()
    with project.start_server("serve"):
        pass
    changes = compute_row_changes(before, project.read_tables())
    (output_directory / "spooled_rows.json").write_text(json.dumps(changes, indent=1) + "\n")


def save_exchanges(output_directory):
    lines = [json.dumps({"scenario": name} | asdict(each)) for name in SAVED_SCENARIOS for each in SCENARIOS[name]]
    (output_directory / "exchanges.jsonl").write_text("\n".join(lines) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, help="a directory that does not exist yet")
    output_directory = parser.parse_args().output_directory.resolve()
    output_directory.mkdir()
    PROJECT_DIRECTORY.mkdir()
    try:
        with start_provider() as provider:
            project = Project(PROJECT_DIRECTORY, provider)
            project.environment["PYTHONPYCACHEPREFIX"] = str(PROJECT_DIRECTORY / "bytecode")
            recorder = ScenarioRecorder(project, provider)
            recorder.record_store(output_directory / "cassettes")
            recorder.record_spool()
            del project.environment["PYTHONPATH"]  # Restores the real clock.
            save_data_directory(project, output_directory)
            save_exchanges(output_directory)
            capture_spooled_rows(project, output_directory)
            capture_api(project, output_directory)
            capture_commands(project, output_directory)
    finally:
        shutil.rmtree(PROJECT_DIRECTORY)


if __name__ == "__main__":
    main()
