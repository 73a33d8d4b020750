"""The golden store and cassettes replay the provider's bytes, and export as the same cassettes."""

import json

import pytest

from tests.golden.exchanges import send_exchange
from tests.golden.project import CASSETTE_KEY, GOLDEN_DIRECTORY

pytestmark = pytest.mark.sqlite_only

CASSETTE_DIRECTORY = GOLDEN_DIRECTORY / "cassettes"


def assert_scenarios_replay(project, scenarios, names):
    with project.start_server("serve", "--replay", "all", "--match", "exact") as server:
        for name in names:
            for index, exchange in enumerate(scenarios[name]):
                assert send_exchange(server.port, exchange) == exchange.response, (name, index)


def assert_agent_replays(project, ref, exchanges):
    result = project.run_command("replay", ref, "--match", "exact", "--", *project.write_agent_script(exchanges))

    expected = [{"response": "".join(exchange.chunks)} for exchange in exchanges]
    expected.insert(3, {"tool_result": {"sent": True, "to": "ann@example.com", "order": "A17"}})
    assert [json.loads(line) for line in result.stdout.splitlines()] == expected
    assert not (project.directory / "tool_was_run").exists()


def test_store_replays_identical_bytes(project, provider, scenarios):
    assert_scenarios_replay(project, scenarios, ["dialects", "masking", "errors", "findings", "costs", "imported"])
    assert provider.request_count == 0


def test_cassettes_replay_identical_bytes_in_new_store(empty_project, provider, scenarios, cli):
    paths = [CASSETTE_DIRECTORY / "dialects.jsonl", CASSETTE_DIRECTORY / "masking.jsonl"]
    assert cli("import", *paths, AGENTTRACE_REPLAY_CASSETTE_KEY=CASSETTE_KEY).exit_code == 0

    assert_scenarios_replay(empty_project, scenarios, ["dialects", "masking"])
    assert provider.request_count == 0


def test_store_replays_agent_without_running_its_tool(project, provider, scenarios):
    assert_agent_replays(project, "refund", scenarios["refund"])
    assert provider.request_count == 0


def test_cassette_replays_agent_without_running_its_tool(empty_project, provider, scenarios):
    assert_agent_replays(empty_project, CASSETTE_DIRECTORY / "refund.jsonl", scenarios["refund"])
    assert provider.request_count == 0


def read_lines(path):
    return path.read_bytes().splitlines(keepends=True)


@pytest.mark.parametrize("name", ["refund", "dialects"])
def test_export_writes_identical_cassette(project, cli, name):
    assert cli("export", name, "-o", "exported.jsonl").exit_code == 0

    assert read_lines(project.directory / "exported.jsonl") == read_lines(CASSETTE_DIRECTORY / f"{name}.jsonl")


@pytest.mark.parametrize("name", ["refund", "dialects"])
def test_export_writes_identical_cassette_after_import(empty_project, cli, name):
    assert cli("import", CASSETTE_DIRECTORY / f"{name}.jsonl").exit_code == 0
    assert cli("export", name, "-o", "exported.jsonl").exit_code == 0

    assert read_lines(empty_project.directory / "exported.jsonl") == read_lines(CASSETTE_DIRECTORY / f"{name}.jsonl")
