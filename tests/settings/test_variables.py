"""`${NAME}` in the config file."""

import pytest

from agenttrace.errors import AgentTraceError
from agenttrace.settings.load import load_settings

SECRET = "hunter2(\\: #${OTHER}"


@pytest.fixture
def config_loader(tmp_path, monkeypatch):
    for name, value in {"SECRET": SECRET, "NUMBER": "7", "EMPTY": ""}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("UNSET", raising=False)

    def load_config(content):
        (path := tmp_path / "config.yaml").write_text(content)
        return load_settings(path)

    return load_config


def test_variables_are_expanded_once_in_values_of_any_type(config_loader):
    settings = config_loader(
        "token: &token ${SECRET}  # ${UNSET}\ndatabase_password: *token\nport: ${NUMBER}\n"
        "allowed_hosts: ['a${NUMBER}-${NUMBER}', '$${UNSET}', a$$b$]\nprivacy: {patterns: {id: 'id-${NUMBER}'}}"
    )
    assert (settings.token, settings.database_password, settings.port) == (SECRET, SECRET, 7)
    assert settings.allowed_hosts == ["a7-7", "${UNSET}", "a$$b$"]
    assert settings.privacy.patterns == {"id": "id-7"}


@pytest.mark.parametrize("pattern", [r"\${UNSET}", r"\$\{\w+\}", "a[${UNSET}]", "a[]${]", r"\Q${UNSET}\E", "a${2}"])
def test_regular_expressions_are_unchanged(config_loader, pattern):
    settings = config_loader(f"privacy: {{patterns: {{a: '{pattern}'}}}}\nreplay: {{volatile_patterns: ['{pattern}']}}")
    assert [settings.privacy.patterns["a"], *settings.replay.volatile_patterns] == [pattern, pattern]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("port: 1\ntoken: ${UNSET}", "yaml, line 2: `token` uses the environment variable UNSET, which is not set"),
        ("token: ${EMPTY}", "line 1: `token` uses the environment variable EMPTY, which is empty"),
        ("token: ' '", "line 1: `token` is empty"),
        ("token: $SECRET", "Write an environment variable as `${NAME}`"),
        ("token: ${SECRET:-hunter2}", "Write `$${` for a literal"),
        ("alerts: {webhook: ${SECRET}}", "in quotes"),
        ("content: ${SECRET}", "'${SECRET}'"),
        ("alerts: {fail_on: ['${SECRET}']}", "`${SECRET}` is not a kind of finding"),
        ("replay: {volatile_patterns: ['${SECRET}']}", "line 1: `replay.volatile_patterns` is not valid RE2"),
    ],
)
def test_error_names_cause_without_quoting_secret(config_loader, content, expected_message):
    with pytest.raises(AgentTraceError) as raised:
        config_loader(content)
    assert expected_message in str(raised.value) and "hunter2" not in str(raised.value)


def test_empty_token_flag_is_rejected():
    with pytest.raises(AgentTraceError, match="`token` is empty"):
        load_settings(flags={"token": ""})
