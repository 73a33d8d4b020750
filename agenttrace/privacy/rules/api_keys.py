"""Rules for credentials that are recognizable by their format alone: API keys, tokens and PEM private keys."""

import re
from functools import cache

from agenttrace.privacy.matches import ByteRange
from agenttrace.privacy.patterns import PatternSetSearch, compile_pattern_set
from agenttrace.privacy.rules.base import WORD_START, SecretRule

# If several patterns match a value, the first determines its kind.
_PATTERNS_BY_KIND = {
    "anthropic_key": r"sk-ant-[\w-]{16,}",
    "openrouter_key": r"sk-or-v1-[\w-]{16,}",
    "langfuse_key": r"sk-lf-[\w-]{16,}",
    "openai_key": r"sk-(?:proj|svcacct|admin|None)-[\w-]{16,}",
    "api_key": r"sk-[\w-]{16,}",
    "google_key": r"AIza[\w-]{30,}|GOCSPX-[\w-]{24,}",
    "google_token": r"ya29\.[\w-]{1,}(?:\.[\w-]+)?[\w-]{20,}|1//0[\w-]{40,}",
    "aws_key": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}",
    "bedrock_key": r"(?:ABSKQmVkcm9ja0FQSUtleS|bedrock-api-key-)[A-Za-z0-9+/]{30,}=*",
    "github_token": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}",
    "gitlab_token": r"gl(?:pat|dt|rt|ptt|cbt|oas|ft|soat|agent)-[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?",
    "slack_token": r"(?:xox[abeprs]|xapp)-[0-9][A-Za-z0-9-]{16,}",
    "webhook": r"hooks\.slack\.com/(?:services|workflows|triggers)/[\w/]{30,}"
    r"|discord(?:app)?\.com/api/webhooks/[0-9]+/[\w-]{30,}",
    "stripe_key": r"[sr]k_(?:live|test|prod)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/]{24,}=*",
    "huggingface_token": r"(?:hf|api_org)_[A-Za-z0-9]{30,}",
    "groq_key": r"gsk_[A-Za-z0-9]{30,}",
    "xai_key": r"xai-[A-Za-z0-9]{30,}",
    "perplexity_key": r"pplx-[A-Za-z0-9]{30,}",
    "replicate_token": r"r8_[A-Za-z0-9]{30,}",
    "cerebras_key": r"csk-[a-z0-9]{30,}",
    "fireworks_key": r"fw_[A-Za-z0-9]{22,}",
    "together_key": r"tgp_v1_[\w-]{30,}",
    "nvidia_key": r"nvapi-[\w-]{30,}",
    "langsmith_key": r"lsv2_(?:pt|sk)_\w{30,}",
    "pinecone_key": r"pcsk_\w{30,}",
    "tavily_key": r"tvly-[\w-]{24,}",
    "npm_token": r"npm_[A-Za-z0-9]{30,}",
    "pypi_token": r"pypi-Ag[\w-]{40,}",
    "docker_token": r"dckr_[po]at_[\w-]{24,}",
    "sendgrid_key": r"SG\.[\w-]{20,}\.[\w-]{30,}",
    "twilio_key": r"SK[0-9a-f]{32}",
    "shopify_token": r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}",
    "digitalocean_token": r"do[por]_v1_[0-9a-f]{40,}",
    "databricks_token": r"dapi[0-9a-f]{32}",
    "vault_token": r"hv[sbr]\.[\w-]{24,}",
    "linear_key": r"lin_api_[A-Za-z0-9]{30,}",
    "notion_token": r"ntn_[A-Za-z0-9]{30,}",
    "supabase_key": r"sbp_[0-9a-f]{40}|sb_secret_[\w-]{20,}",
    "grafana_token": r"glsa_\w{30,}|glc_[A-Za-z0-9+/]{30,}=*",
    "sentry_token": r"sntry[su]_[\w+/=]{40,}",
    "atlassian_token": r"ATATT3[\w=-]{40,}",
    "telegram_token": r"(?:bot)?[0-9]{8,10}:AA[\w-]{33}",
    "alibaba_key": r"LTAI[A-Za-z0-9]{12,20}",
    "tencent_key": r"AKID[A-Za-z0-9]{32}",
    "age_key": r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    "doppler_token": r"dp\.(?:pt|st|sa|ct)\.[\w.-]{40,}",
    "terraform_token": r"atlasv1\.[\w=-]{60,}",
    "postman_key": r"PMAK-[0-9a-f]{24}-[0-9a-f]{34}",
    "pulumi_token": r"pul-[0-9a-f]{40}",
    "planetscale_token": r"pscale_(?:tkn|pw|oauth)_[\w.=-]{32,}",
    "new_relic_key": r"NR(?:AK|II)-[\w-]{27,}",
    "mailgun_key": r"key-[0-9a-f]{32}",
    "brevo_key": r"xkeysib-[\w-]{64,}",
    "square_token": r"sq0(?:atp|csp)-[\w-]{22,}",
    "tailscale_key": r"tskey-[a-z]+-[\w-]{20,}",
    "rubygems_key": r"rubygems_[0-9a-f]{48}",
    "sonar_token": r"sq[apu]_[0-9a-f]{40}",
    "figma_token": r"figd_[\w-]{30,}",
    "fly_token": r"fo1_[\w-]{40,}|fm[12][ar]?_[\w+/]{60,}=*",
    "netlify_token": r"nfp_[A-Za-z0-9]{36}",
    "heroku_key": r"HRKU-[\w-]{36,}",
    "onepassword_token": r"ops_eyJ[\w+/]{60,}=*",
    "jwt": r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*|eyJ[\w-]{8,}\.[\w-]*\.[\w-]{8,}\.[\w-]+\.[\w-]{16,}",
}

_IDENTIFIER = re.compile(rb"[a-z]+(?:[-_]{1,2}(?:[a-z]{1,15}[0-9]?|[0-9]{1,5}))+[-_]*|sk-(?:ecdsa|ssh)-.*")
_CREDENTIAL_KEYWORD = re.compile(rb"key|secret|token|test|live|proj|-ant-")
_BASE64_RUN = re.compile(rb"[\w+/-]*")
_BASE64_CONTEXT_BYTES = 120


def _is_inside_base64(text: bytes, start: int, end: int) -> bool:
    before = _BASE64_RUN.match(text[max(0, start - _BASE64_CONTEXT_BYTES) : start][::-1])
    after = _BASE64_RUN.match(text, end, end + _BASE64_CONTEXT_BYTES)
    assert before and after
    context = before[0] + after[0]
    # A long path uses the same alphabet as base64, but has more slashes and often no uppercase letters.
    return len(context) >= _BASE64_CONTEXT_BYTES and context.count(b"/") < len(context) / 12 and not context.islower()


def _confirm_api_key(text: bytes, start: int, end: int) -> ByteRange | None:
    # Reject ordinary identifiers, such as `sk-learn-pipeline-example`.
    is_identifier = _IDENTIFIER.fullmatch(text, start, end) and not _CREDENTIAL_KEYWORD.search(text, start, end)
    if is_identifier or text[end : end + 1].isalnum() or _is_inside_base64(text, start, end):
        return None
    return start, end


@cache
def _compile_format_set() -> PatternSetSearch:
    return compile_pattern_set(f"^(?:{pattern})$" for pattern in _PATTERNS_BY_KIND.values())


def _classify_api_key(value: bytes) -> str:
    return list(_PATTERNS_BY_KIND)[min(_compile_format_set()(value) or ())]


def is_api_key(value: bytes) -> bool:
    """Return whether all of `value` has a known token format."""
    return bool(_compile_format_set()(value) and _confirm_api_key(value, 0, len(value)))


_LINE_BREAK = r"(?:\\*[\r\n]|\\+[rn])"
# The characters around each line of a key that is indented, quoted in source code, line-numbered or part of a diff.
_LINE_MARGIN = r"""(?:[ \t"',+>#*|:-]|\\+["t]|[0-9]{1,6}(?:\t|\\+t|[:|-]|\xe2\x86\x92))*"""
_NEXT_LINE = rf"(?:{_LINE_MARGIN}{_LINE_BREAK})+{_LINE_MARGIN}"
_PEM_LABEL = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_PEM_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment): [ !#-\[\]-~]*"
_BASE64_CHAR = r"(?:[A-Za-z0-9+/=]|\\+/)"
_SEPARATOR = rf"(?:{_NEXT_LINE}| *)"
_PRIVATE_KEY = (
    rf"(-----BEGIN {_PEM_LABEL}(?:{_NEXT_LINE}{_PEM_HEADER})*"
    rf"(?:(?:{_SEPARATOR}{_BASE64_CHAR}{{16,}})*(?:{_SEPARATOR}{_BASE64_CHAR}+){{1,2}}{_SEPARATOR}-----END {_PEM_LABEL}"
    # A truncated key has no END line.
    rf"|(?:{_SEPARATOR}{_BASE64_CHAR}{{16,}})+(?:{_LINE_BREAK}+{_BASE64_CHAR}+$)?))"
)

API_KEY_RULES = (
    SecretRule("private_key", _PRIVATE_KEY, prefilter_pattern="PRIVATE KEY(?: BLOCK)?-----"),
    # All formats share one rule, because RE2 takes far longer to warm up with fifty separate patterns.
    SecretRule(_classify_api_key, f"{WORD_START}({'|'.join(_PATTERNS_BY_KIND.values())})", _confirm_api_key),
)
