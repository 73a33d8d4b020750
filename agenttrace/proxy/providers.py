"""The registry of providers that need no configuration.

To add a provider, add an entry to `BUILT_IN_PROVIDERS`. Its route, interception, base-URL variables, dummy key and
fork destination all derive from that entry.
"""

import re
from typing import NamedTuple
from urllib.parse import urlsplit


class Provider(NamedTuple):
    url: str
    base_path: str
    """The part of an SDK's base URL that follows `url`."""
    key_variable: str | None
    """The environment variable from which SDKs read the API key."""
    url_variables: tuple[dict[str, str], ...] = ()
    """The base-URL variables that are always pointed at the proxy, each with the path that its SDKs expect after `url`.

    Some SDKs read several variables of one dict, so if the user has set any of them, the others stay unset.
    """
    optional_url_variables: tuple[str, ...] = ()
    """The base-URL variables that are pointed at the proxy only if the user has set them."""
    alternate_key_variable: str | None = None
    """A variable that SDKs accept instead of `key_variable`."""
    is_common: bool = False
    """Whether replay sets a dummy key for this provider when the recording lists no key variables."""
    unversioned_path_prefix: str | None = None
    """Paths with this prefix lack `/v1` because the SDK expects it in the base URL. The router adds it."""

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""


BUILT_IN_PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com",
        "/v1",
        "OPENAI_API_KEY",
        url_variables=({"OPENAI_BASE_URL": "/v1", "OPENAI_API_BASE": "/v1"},),
        is_common=True,
    ),
    "anthropic": Provider(
        "https://api.anthropic.com",
        "",
        "ANTHROPIC_API_KEY",
        url_variables=({"ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_URL": "", "ANTHROPIC_API_BASE": ""},),
        alternate_key_variable="ANTHROPIC_AUTH_TOKEN",
        is_common=True,
        # Vercel's SDK expects `/v1` in ANTHROPIC_BASE_URL, whereas Anthropic's SDK appends it.
        unversioned_path_prefix="/messages",
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com",
        "",
        "GEMINI_API_KEY",
        # LiteLLM's GEMINI_API_BASE includes the API version, so the two are not interchangeable.
        url_variables=({"GOOGLE_GEMINI_BASE_URL": ""}, {"GEMINI_API_BASE": "/v1beta"}),
        alternate_key_variable="GOOGLE_API_KEY",
        is_common=True,
    ),
    "deepseek": Provider(
        "https://api.deepseek.com",
        "/v1",
        "DEEPSEEK_API_KEY",
        url_variables=({"DEEPSEEK_API_BASE": "/v1", "DEEPSEEK_BASE_URL": "/v1"},),
    ),
    "qwen": Provider(
        "https://dashscope.aliyuncs.com",
        "/compatible-mode/v1",
        "DASHSCOPE_API_KEY",
        optional_url_variables=("DASHSCOPE_API_BASE",),
    ),
    "qwen-intl": Provider("https://dashscope-intl.aliyuncs.com", "/compatible-mode/v1", "DASHSCOPE_API_KEY"),
    "moonshot": Provider(
        "https://api.moonshot.cn",
        "/v1",
        "MOONSHOT_API_KEY",
        optional_url_variables=("MOONSHOT_API_BASE",),
    ),
    "moonshot-intl": Provider("https://api.moonshot.ai", "/v1", "MOONSHOT_API_KEY"),
    "zhipu": Provider(
        "https://open.bigmodel.cn",
        "/api/paas/v4",
        "ZHIPUAI_API_KEY",
        url_variables=({"ZHIPUAI_BASE_URL": "/api/paas/v4"},),
    ),
    "openrouter": Provider(
        "https://openrouter.ai",
        "/api/v1",
        "OPENROUTER_API_KEY",
        url_variables=({"OPENROUTER_API_BASE": "/api/v1", "OPENROUTER_BASE_URL": "/api/v1"},),
    ),
    "groq": Provider(
        "https://api.groq.com",
        "/openai/v1",
        "GROQ_API_KEY",
        url_variables=({"GROQ_BASE_URL": ""},),
        optional_url_variables=("GROQ_API_BASE",),
    ),
    "mistral": Provider(
        "https://api.mistral.ai",
        "/v1",
        "MISTRAL_API_KEY",
        url_variables=({"MISTRAL_BASE_URL": "/v1"},),
        optional_url_variables=("MISTRAL_API_BASE",),
    ),
    "xai": Provider("https://api.x.ai", "/v1", "XAI_API_KEY", url_variables=({"XAI_API_BASE": "/v1"},)),
    "together": Provider(
        "https://api.together.xyz",
        "/v1",
        "TOGETHER_API_KEY",
        url_variables=({"TOGETHER_BASE_URL": "/v1"},),
        optional_url_variables=("TOGETHER_API_BASE",),
    ),
    "ollama": Provider(
        "http://localhost:11434",
        "/v1",
        None,
        optional_url_variables=("OLLAMA_API_BASE", "OLLAMA_BASE_URL"),
    ),
    "chatgpt": Provider("https://chatgpt.com/backend-api/codex", "", None),  # Codex with a ChatGPT login
}

CLOUD_URL_VARIABLES = {
    "AZURE_OPENAI_ENDPOINT": "AZURE_OPENAI_API_KEY",
    "AZURE_API_BASE": "AZURE_API_KEY",
    "GOOGLE_VERTEX_BASE_URL": None,
    "ANTHROPIC_VERTEX_BASE_URL": None,
    "ANTHROPIC_FOUNDRY_BASE_URL": None,
}
"""The base-URL variables of cloud platforms, which have no default URL, each with its API key variable."""

_AZURE_HOSTS = r"[\w-]+\.(openai|services\.ai|cognitiveservices)\.azure\.(com|us|cn)"
_VERTEX_HOSTS = r"([\w-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com"
_BEDROCK_HOSTS = r"([\w-]+\.)?bedrock-(runtime|mantle)(-fips)?\.[\w-]+\.((vpce\.)?amazonaws\.com(\.cn)?|api\.aws)"
_OPENAI_PATH_HOSTS = [
    re.escape(provider.host) for provider in BUILT_IN_PROVIDERS.values() if provider.base_path.startswith("/openai/")
]

CLOUD_HOST_PATTERN = re.compile(f"{_AZURE_HOSTS}|{_VERTEX_HOSTS}|{_BEDROCK_HOSTS}")
"""Matches the per-customer and per-region hosts of cloud platforms. Such an upstream is named after its host."""

OPENAI_PATH_HOST_PATTERN = re.compile("|".join([_AZURE_HOSTS, *_OPENAI_PATH_HOSTS]))
"""Matches the hosts of providers whose own paths begin with `/openai`."""

UNVERSIONED_PATH_PREFIXES = {
    provider.host: provider.unversioned_path_prefix
    for provider in BUILT_IN_PROVIDERS.values()
    if provider.unversioned_path_prefix
}
"""Each provider's `unversioned_path_prefix`, by host."""
