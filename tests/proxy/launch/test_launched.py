"""The environment variables and arguments that point a command at its private proxy."""

import io
import json
import logging
from pathlib import Path

import openai
import pytest

from agenttrace.errors import AgentTraceError
from agenttrace.proxy.launch.env_files import load_env_files
from agenttrace.recording.pipeline import Pipeline
from tests.support.workspace import API_KEY, build_chat_request


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def request_completion(base_url):
    with openai.OpenAI(base_url=base_url, api_key=API_KEY, max_retries=0) as client:
        return client.chat.completions.create(**build_chat_request()).choices[0].message.content


def get_variable_paths(launch):
    """Return the launch's variables, without the proxy's URL at the start of their values."""
    return {name: value.removeprefix(launch.url) for name, value in launch.variables.items()}


def test_launch_sets_default_base_urls(workspace):
    expected = {
        "OPENAI_BASE_URL": "/openai/v1",
        "ANTHROPIC_BASE_URL": "/anthropic",
        "GOOGLE_GEMINI_BASE_URL": "/gemini",
        "AGENTTRACE_URL": "",
    }
    with workspace.launch_in_process() as launch:
        assert get_variable_paths(launch).items() >= expected.items()
        assert not {"AZURE_OPENAI_ENDPOINT", "OPENAI_API_KEY", "NO_PROXY", "HTTPS_PROXY"} & launch.variables.keys()


@pytest.mark.parametrize("variable", ["OPENAI_BASE_URL", "OPENAI_API_BASE"])
def test_configured_base_url_becomes_upstream_with_credentials_and_query(workspace, provider, other_provider, variable):
    configured_url = other_provider.url.replace("//", "//me:hunter2@") + "/tenant/v1?sig=hunter3"
    with workspace.launch_in_process(env={variable: configured_url}) as launch:
        # SDKs disagree on the fallback for the other variable, so any value would redirect some client's key.
        assert {"OPENAI_API_BASE", "OPENAI_BASE_URL"} & launch.variables.keys() == {variable}
        recorded_reply = request_completion(launch.variables[variable])
    assert provider.received_requests == []
    assert other_provider.received_requests[0].target == "/tenant/v1/chat/completions?sig=hunter3"
    assert other_provider.received_requests[0].headers["authorization"] == "Basic bWU6aHVudGVyMg=="
    assert "hunter" not in str(workspace.run_query("SELECT * FROM sessions, calls"))

    with workspace.launch_in_process(replay="last", env={"ANTHROPIC_AUTH_TOKEN": "mine"}) as launch:
        assert request_completion(launch.variables["OPENAI_BASE_URL"]) == recorded_reply
        assert launch.variables["OPENAI_API_BASE"] == launch.variables["OPENAI_BASE_URL"]
        assert "OPENAI_API_KEY" in launch.variables and "ANTHROPIC_API_KEY" not in launch.variables
    assert (launch.failed, len(other_provider.received_requests)) == (False, 1)


def test_unset_base_url_is_proxied_only_when_sibling_variable_names_same_provider(workspace, provider, capsys):
    with workspace.launch_in_process(env={"ANTHROPIC_API_URL": "http://127.0.0.1:1"}) as launch:
        assert not {"ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"} & launch.variables.keys()
    assert "ANTHROPIC_API_URL is set but ANTHROPIC_BASE_URL is not" in capsys.readouterr().err
    with workspace.launch_in_process(env={"OPENAI_API_BASE": f"{provider.url}/v1"}) as launch:
        assert get_variable_paths(launch)["OPENAI_BASE_URL"] == "/openai/v1"


def test_replay_sets_dummy_keys_for_recorded_key_variables(workspace):
    keys = dict.fromkeys(("OPENAI_API_KEY", "XAI_API_KEY", "GROQ_API_KEY"), API_KEY)
    with workspace.launch_in_process(env=keys) as launch:
        request_completion(launch.variables["OPENAI_BASE_URL"])
    with workspace.launch_in_process(replay="last", env={"GROQ_API_KEY": API_KEY}) as launch:
        assert {name for name in launch.variables if name.endswith("_KEY")} == {"OPENAI_API_KEY", "XAI_API_KEY"}


def test_launch_replays_session_recorded_by_serve(workspace, other_provider):
    with workspace.run_proxy("relay", f"--upstream={other_provider.url}/v1") as proxy:
        recorded_reply = request_completion(proxy.url)
    for variables in ({}, {"OPENAI_BASE_URL": proxy.url}):
        with workspace.launch_in_process(replay="last", env=variables) as launch:
            assert request_completion(launch.variables["OPENAI_BASE_URL"]) == recorded_reply


def test_base_urls_of_two_providers_are_routed_separately(workspace, other_provider):
    url = other_provider.url
    variables = {"AZURE_OPENAI_ENDPOINT": f"{url}/azure/", "ANTHROPIC_BASE_URL": f"{url}/claude"}
    with workspace.launch_in_process(env=variables) as launch:
        for name in variables:
            request_completion(launch.variables[name])
        assert "OPENAI_API_BASE" not in launch.variables
    targets = [request.target for request in other_provider.received_requests]
    assert targets == ["/azure/chat/completions", "/claude/chat/completions"]


@pytest.mark.parametrize(
    ("upstream_path", "expected_path"), [("", "/v1"), ("/v1/", "/v1"), ("/x", "/x/v1"), ("/paas/v4", "/paas/v4")]
)
def test_all_base_urls_lead_to_upstream_when_it_is_set(workspace, other_provider, upstream_path, expected_path):
    workspace.write_config(upstream=other_provider.url + upstream_path)
    with workspace.launch_in_process(env={"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}) as launch:
        request_completion(launch.variables["OPENAI_BASE_URL"])
        paths = get_variable_paths(launch)
        assert paths["ANTHROPIC_BASE_URL"] == paths["GOOGLE_GEMINI_BASE_URL"] == "/default"
    assert other_provider.received_requests[0].target == f"{expected_path}/chat/completions"


def test_dotenv_base_url_is_used_only_when_key_comes_from_same_file(workspace, provider, other_provider, capsys):
    Path(".env").write_text(f'export OPENAI_BASE_URL="{other_provider.url}/v1" # ours\nOPENAI_API_KEY=k\n')
    with workspace.launch_in_process("python", "agent.py") as launch:
        request_completion(launch.variables["OPENAI_BASE_URL"])
    assert (len(other_provider.received_requests), provider.received_requests) == (1, [])

    with workspace.launch_in_process("python", "agent.py", env={"OPENAI_API_KEY": "exported"}) as launch:
        assert not {"OPENAI_BASE_URL", "OPENAI_API_BASE"} & launch.variables.keys()
    assert "OPENAI_BASE_URL is set in .env" in capsys.readouterr().err


def test_base_url_is_unchanged_when_env_files_disagree(workspace, other_provider):
    Path(".env").write_text("OPENAI_API_KEY=direct\n")
    Path(".env.local").write_text(f"OPENAI_BASE_URL={other_provider.url}/v1\nOPENAI_API_KEY=gateway\n")
    with workspace.launch_in_process("python", "agent.py") as launch:
        assert "OPENAI_BASE_URL" not in launch.variables


def test_dotenv_variable_is_unset_when_its_value_is_a_comment(workspace):
    Path(".env").write_text("OPENAI_BASE_URL= # leave empty for OpenAI\nOPENAI_API_KEY=k\n")
    with workspace.launch_in_process("python", "agent.py") as launch:
        assert get_variable_paths(launch)["OPENAI_BASE_URL"] == "/openai/v1"


def test_load_env_files_skips_invalid_lines_silently_and_expands_nothing(caplog):
    content = b"\xef\xbb\xbfFIRST='a'\r\nnot valid \xff\nEMPTY=\nCOMMENT=#x\nBARE\nREFERENCE=${HOME}/v1\nSHARED=outer\n"
    Path(".env").write_bytes(content)
    Path("app").mkdir()
    Path("app/.env").write_text("SHARED=inner\n")
    expected = [{"FIRST": "a", "REFERENCE": "${HOME}/v1", "SHARED": "outer"}, {"SHARED": "inner"}]
    assert load_env_files(["python", "app/agent.py"], {}) == expected
    assert load_env_files(["claude"], {}) == []
    assert caplog.records == []


@pytest.mark.parametrize(
    ("path", "command"),
    [
        (".gemini/.env", "gemini"),
        ("prod.env", "uv run --env-file prod.env agent.py"),
        ("prod.env", "node --env-file=prod.env agent.js"),
        (".env.local", "bun agent.ts"),
    ],
)
def test_gateway_in_other_env_file_becomes_upstream(workspace, other_provider, path, command):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"GOOGLE_GEMINI_BASE_URL={other_provider.url}\nGEMINI_API_KEY=k\n")
    with workspace.launch_in_process(*command.split()) as launch:
        request_completion(launch.variables["GOOGLE_GEMINI_BASE_URL"])
    assert len(other_provider.received_requests) == 1


@pytest.mark.parametrize(
    ("command", "expected_names"),
    [
        ("claude -p hi", {"ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"}),
        ("npx -y @anthropic-ai/claude-code@latest", {"ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"}),
        ("env A=1 pnpm dlx @google/gemini-cli", {"GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"}),
        ("bunx @openai/codex", {"OPENAI_API_KEY"}),
        ("opencode", {"OPENCODE_CONFIG_CONTENT", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"}),
    ],
)
def test_known_client_receives_only_variables_that_it_reads(workspace, command, expected_names):
    keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), API_KEY)
    with workspace.launch_in_process(*command.split(), env=keys) as recording:
        request_completion(f"{recording.url}/openai/v1")
    with workspace.launch_in_process(*command.split(), replay="last") as replay:
        assert {name for name in replay.variables if not name.startswith("AGENTTRACE_")} == expected_names
    assert recording.variables.keys() == replay.variables.keys() - keys.keys()


@pytest.mark.parametrize("command", ["python claude.py", "python -m gemini", "uv run codex.py", "./claude.sh"])
def test_script_named_like_known_client_receives_all_variables(workspace, command):
    with workspace.launch_in_process(*command.split()) as launch:
        assert {"OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"} <= launch.variables.keys()
        assert launch.command == command.split()


def test_lost_calls_are_not_reported_as_bypassing_proxy(workspace, monkeypatch):
    def fail_batch(*_):
        raise RuntimeError

    monkeypatch.setattr(Pipeline, "process_batch", fail_batch)
    log = io.StringIO()
    with workspace.launch_in_process(log_handler=logging.StreamHandler(log)) as launch:
        request_completion(launch.variables["OPENAI_BASE_URL"])
    assert (launch.failed, launch.outcome.lost_count) == (True, 1)
    assert "Calls not recorded" in log.getvalue() and "no call reached the proxy" not in log.getvalue()


def test_replay_fails_when_it_serves_no_model_call(workspace):
    def list_models(launch):
        with openai.OpenAI(base_url=launch.variables["OPENAI_BASE_URL"], api_key=API_KEY) as client:
            client.get("/models", cast_to=object)

    for name in ("models-only", "chat"):
        with workspace.launch_in_process(name=name) as launch:
            list_models(launch)
            if name == "chat":
                request_completion(launch.variables["OPENAI_BASE_URL"])
        with workspace.launch_in_process(replay=name) as launch:
            list_models(launch)
        assert launch.failed == (name == "chat")


def test_codex_uses_chatgpt_login_and_profile_and_ignores_openai_base_url(workspace, other_provider):
    Path(".codex").mkdir()
    Path(".codex/auth.json").write_text('{"OPENAI_API_KEY": null, "tokens": {"access_token": "t"}}')
    Path(".codex/work.config.toml").write_text(f'openai_base_url = "{other_provider.url}/work/v1"')
    with workspace.launch_in_process("codex", env={"OPENAI_BASE_URL": other_provider.url}) as launch:
        assert launch.command[2] == f'openai_base_url="{launch.url}/chatgpt"'
    for arguments in (["-p", "work"], ["--profile=work"]):
        with workspace.launch_in_process("codex", *arguments) as launch:
            assert launch.command[2] == f'openai_base_url="{launch.url}/default/v1"'


def test_launch_adds_loopback_to_no_proxy_when_outbound_proxy_is_set(workspace):
    with workspace.launch_in_process(env={"http_proxy": "http://proxy.test", "no_proxy": ".corp"}) as launch:
        assert launch.variables["NO_PROXY"] == launch.variables["no_proxy"] == ".corp,127.0.0.1"


def test_codex_receives_base_urls_as_arguments(workspace, other_provider):
    with workspace.launch_in_process("/usr/bin/codex", "exec", "hi") as launch:
        assert launch.command == ["/usr/bin/codex", "-c", f'openai_base_url="{launch.url}/openai/v1"', "exec", "hi"]
    Path(".codex").mkdir()
    Path(".codex/config.toml").write_text(f'[model_providers.mine]\nbase_url = "{other_provider.url}/mine/v1"')
    command = ["npx", "-y", "@openai/codex@1", "exec", "-c", f"openai_base_url={other_provider.url}/v1"]
    with workspace.launch_in_process(*command) as launch:
        assert launch.command[3:] == [
            "exec",
            *("-c", f'model_providers.mine.base_url="{launch.url}/default/mine/v1"'),
            *("-c", f'openai_base_url="{launch.url}/default/v1"'),
        ]


def test_codex_argument_is_unchanged_when_its_url_is_empty(workspace):
    argument = '--config=model_providers.mine.base_url=""'
    with workspace.launch_in_process("codex", argument) as launch:
        assert launch.command[-1] == argument


@pytest.mark.parametrize(
    ("agent", "config_path", "content"),
    [
        ("codex", ".codex/config.toml", "[model_providers"),
        ("codex", ".codex/config.toml", '[model_providers]\nbase_url = "http://127.0.0.1:1/v1"'),
        ("codex", ".codex/config.toml", "openai_base_url = 1"),
        ("opencode", "opencode.json", "[]"),
        ("opencode", "opencode.json", '{"provider": "anthropic"}'),
    ],
)
def test_launch_error_names_file_when_agent_config_is_invalid(workspace, agent, config_path, content):
    Path(config_path).parent.mkdir(exist_ok=True)
    Path(config_path).write_text(content)
    with pytest.raises(AgentTraceError, match=config_path), workspace.launch_in_process(agent):
        pass


def test_opencode_receives_base_urls_as_inline_config(workspace, other_provider):
    providers = {"anthropic": {"options": {"baseURL": "{env:MINE}/v1"}}}
    Path("opencode.jsonc").write_text(f'{{\n// a comment\n"provider": {json.dumps(providers)},\n}}')
    variables = {"MINE": other_provider.url, "OPENCODE_CONFIG_CONTENT": '{"model": "m"}'}
    with workspace.launch_in_process("opencode", env=variables) as launch:
        config = json.loads(launch.variables["OPENCODE_CONFIG_CONTENT"])
    paths = {name: entry["options"]["baseURL"].removeprefix(launch.url) for name, entry in config["provider"].items()}
    assert (config["model"], paths["anthropic"], paths["openai"]) == ("m", "/default/v1", "/openai/v1")
