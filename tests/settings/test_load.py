"""Merging and validating settings from the config file, the environment and flags."""

from pathlib import Path

import pytest

from agenttrace.errors import AgentTraceError
from agenttrace.settings import Settings
from agenttrace.settings.load import load_settings
from agenttrace.settings.retention import RetentionSettings


@pytest.fixture
def config_loader(tmp_path):
    def load_config(content, **flags):
        path = tmp_path / "config.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(path, flags)

    return load_config


def test_example_config_equals_defaults():
    assert load_settings(Path(__file__).parents[2] / "config.example.yaml") == Settings()


def test_flags_override_environment_which_overrides_file(config_loader, monkeypatch):
    content = "port: 1\nprivacy: {seal: true}"
    assert config_loader(content, port=None).port == 1
    monkeypatch.setenv("AGENTTRACE_PORT", "2")
    monkeypatch.setenv("AGENTTRACE_PRIVACY_SEAL", "false")
    monkeypatch.setenv("AGENTTRACE_ALLOWED_HOSTS", "a.test, b.test")
    settings = config_loader(content)
    assert (settings.port, settings.privacy.seal, settings.allowed_hosts) == (2, False, ["a.test", "b.test"])
    assert config_loader(content, port=3).port == 3


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("prot: 1", "`prot` is not a setting. Did you mean `port`?"),
        ("privacy: {sael: true}", "`privacy.sael` is not a setting. Did you mean `privacy.seal`?"),
        ("max_calls: 5", "Did you mean `limits.max_calls`?"),
        ("upstreams: {a: {ulr: x}}", "`upstreams.a.ulr` is not a setting. Did you mean `upstreams.a.url`?"),
        ("port: many", "`port`"),
        ("port: 1\nport: 2", "line 2: `port` is set twice"),
        ("token: hunter2\n\tport: 1", "line 2: not valid YAML"),
        ("- port", "Expected `object`"),
        ("host: caf\xe9".encode("latin-1"), "not UTF-8"),
    ],
)
def test_error_names_problem_without_quoting_values(config_loader, content, expected_message):
    with pytest.raises(AgentTraceError) as raised:
        config_loader(content)
    assert expected_message in str(raised.value) and "hunter2" not in str(raised.value)


def test_error_names_invalid_environment_variable(monkeypatch):
    monkeypatch.setenv("AGENTTRACE_PORT", "many")
    with pytest.raises(AgentTraceError, match="AGENTTRACE_PORT"):
        load_settings()


def test_interdependent_settings_are_validated_after_merging(config_loader, monkeypatch):
    content = "retention: {whole_days: 3, summary_days: 30}"
    monkeypatch.setenv("AGENTTRACE_RETENTION_WHOLE_DAYS", "60")
    with pytest.raises(AgentTraceError, match=r"AGENTTRACE_RETENTION_WHOLE_DAYS: .* cannot be less"):
        config_loader(content)
    assert config_loader(content, **{"retention.summary_days": 70}).retention.summary_days == 70
    monkeypatch.setenv("AGENTTRACE_RETENTION_SUMMARY_DAYS", "90")
    assert config_loader(content).retention == RetentionSettings(whole_days=60, summary_days=90)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_file_accepts_common_encodings_and_empty_sections(config_loader, encoding):
    assert config_loader("port: '7'\r\nprivacy:\r\nlimits:\r\n  max_calls:\r\n".encode(encoding)) == Settings(port=7)
