"""Typing and copy-paste errors in config files."""

import pytest

from agenttrace.errors import AgentTraceError
from agenttrace.settings.load import load_settings


def load_config(tmp_path, text):
    (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
    return load_settings(tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("limits:\n\tmax_calls: 5", "Line 2 has a tab"),
        ("port:\xa085\ntoken: a", "Line 1 has a no-break space"),
        ("```yaml\nport: 85\n```", "Line 1 has a code fence"),
        ("upstreams:\n  local:\n", "`upstreams.local` has no value"),
        ("limits:\n  max_calls: 010", "limits.max_calls"),
        ("idle_timeout: 1:30", "idle_timeout"),
        ("token: 12345", "Put the value in quotes"),
        ("- " * 600, "nested too deeply"),
        ("privacy:\n  patterns:\n    staff: ‘EMP-[0-9]{6}’", "line 3: the quotes are curly"),
        ("allowed_hosts: [“a.test”]", "line 1: the quotes are curly"),
    ],
    ids=range(10),
)
def test_error_names_cause(tmp_path, text, cause):
    with pytest.raises(AgentTraceError, match=cause):
        load_config(tmp_path, text)


def test_date_like_and_octal_like_scalars_remain_strings(tmp_path):
    aliases = "privacy:\n  aliases:\n    0123456701234567: a\n    1234567890123456: b"
    settings = load_config(tmp_path, f"data: 2026-13-45\nidle_timeout: 1_000\n{aliases}")
    assert (settings.data, settings.idle_timeout) == ("2026-13-45", 1000)
    assert settings.privacy.aliases == {"0123456701234567": "a", "1234567890123456": "b"}


def test_curly_quotes_are_kept_inside_value_or_straight_quotes(tmp_path):
    settings = load_config(tmp_path, "privacy:\n  aliases: {a: Zoë’s}\n  patterns: {said: '“[^”]+”'}")
    assert (settings.privacy.aliases, settings.privacy.patterns) == ({"a": "Zoë’s"}, {"said": "“[^”]+”"})


def test_config_file_with_yml_suffix_is_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agenttrace.yml").write_text("limits: {max_cost: 2}")
    with pytest.raises(AgentTraceError, match=r"Found agenttrace\.yml.* Rename it"):
        load_settings()
    assert load_settings("agenttrace.yml").limits.max_cost == 2


def test_invalid_flag_error_does_not_mention_config_file():
    with pytest.raises(AgentTraceError, match="Choose from: any, tool_loop") as raised:
        load_settings(flags={"alerts.fail_on": ["loop"]})
    assert "yaml" not in str(raised.value)
