"""Each credential of the Anthropic SDK reaches the server that it would reach without the proxy."""

import json

import anthropic
import pytest

from tests.support.workspace import API_KEY


@pytest.mark.parametrize("active_profile", ["default", "work", "direct"])
def test_token_is_sent_to_base_url_of_its_profile(workspace, provider, other_provider, monkeypatch, active_profile):
    directory = workspace.directory / "anthropic"
    directory.mkdir(0o700)
    for name in ("default", "work", "direct"):
        base_url = {} if name == "direct" else {"base_url": f"{other_provider.url}/{name}"}
        config = {"authentication": {"type": "user_oauth"}, **base_url}
        credentials = {"type": "oauth_token", "access_token": f"token-of-{name}"}
        for subdirectory, content in (("configs", config), ("credentials", credentials)):
            path = directory / subdirectory / f"{name}.json"
            path.parent.mkdir(0o700, exist_ok=True)
            path.touch(0o600)
            path.write_text(json.dumps(content))
    (directory / "active_config").touch(0o600)
    (directory / "active_config").write_text(active_profile)
    variables = {"ANTHROPIC_CONFIG_DIR": str(directory)}
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE"):
        monkeypatch.delenv(name, raising=False)

    for replay in (None, "last"):
        with workspace.launch_in_process(env=variables, replay=replay) as launch:
            for name, value in (variables | launch.variables).items():
                monkeypatch.setenv(name, value)
            for options in ({}, {"profile": "work"}, {"api_key": API_KEY}):
                with anthropic.Anthropic(max_retries=0, **options) as client:
                    client.post("/v1/messages", body={"model": "m", "messages": []}, cast_to=object)
        assert not launch.failed

    requests = [*provider.received_requests, *other_provider.received_requests]
    received = [(request.target, request.headers.get("authorization", f"Bearer {API_KEY}")) for request in requests]
    expected = [
        (f"/{active_profile.replace('direct', 'anthropic')}/v1/messages", f"Bearer token-of-{active_profile}"),
        ("/work/v1/messages", "Bearer token-of-work"),
        ("/anthropic/v1/messages", f"Bearer {API_KEY}"),
    ]
    assert sorted(received) == sorted(expected)
