"""Identifies the kind of credential in a request to the Anthropic API."""


def is_third_party_oauth_token(token: str, headers_by_name: dict[str, str]) -> bool:
    """Return whether the request's bearer `token` is an OAuth token that Anthropic did not issue."""
    return "oauth-" in headers_by_name.get("anthropic-beta", "") and not token.startswith("sk-ant-")
