"""Provider wire keys and dialect names must occur only in `agenttrace/dialects/`."""

import ast
import re
from pathlib import Path

import pytest

import agenttrace
from agenttrace.dialects import DIALECTS_BY_NAME

PACKAGE_DIRECTORY = Path(agenttrace.__file__).parent
EXEMPT_PATHS = (
    "dialects/",
    "privacy/",  # A sibling layer that masks any body without knowing its dialect.
    "demo/",  # Implements a client and a provider.
    "storage/packing.py",  # The compression dictionary is a stored format.
)

# Keys that are not also ordinary words, column names or fields of the neutral types.
WIRE_KEYS = """
    approval_request_id best_of completion_tokens encrypted_content function_call max_completion_tokens
    previous_response_id prompt_cache_key prompt_tokens reasoning_content reasoning_effort response_format
    stream_options tool_choice
    api_error billing_error cache_control cache_creation_input_tokens cache_read_input_tokens content_block_delta
    input_schema invalid_request_error message_start stop_reason tool_use tool_use_id
    cachedContent cached_content candidateCount finishReason functionCall functionResponse generationConfig
    generation_config systemInstruction thoughtSignature usageMetadata
    cachePoint inferenceConfig stopReason toolConfig toolResult toolUse toolUseId
    anthropic-beta anthropic-version openai-beta x-amz-date x-api-key x-goog-api-key
""".split()  # noqa: SIM905
# `anthropic`, `bedrock` and `gemini` are also the names of providers.
DIALECT_NAMES = [name for name in DIALECTS_BY_NAME if "-" in name]
# An ordinary word counts only as a JSON key or value inside a literal, as in b'"thinking"'.
QUOTED_WIRE_KEYS = ["choices", "compaction", "contents", "thinking"]
WIRE_KEY_PATTERN = re.compile(
    rf"""(?<![\w-])({"|".join([*WIRE_KEYS, *DIALECT_NAMES])})(?![\w-])|"({"|".join(QUOTED_WIRE_KEYS)})\""""
)
DIALECT_PACKAGES = [path.parent.name for path in PACKAGE_DIRECTORY.glob("dialects/*/__init__.py")]
DIALECT_IMPORT_PATTERN = re.compile(rf"agenttrace\.dialects\.({'|'.join(DIALECT_PACKAGES)})\b")


def find_wire_keys(source):
    """Return the wire keys in the string literals of `source`, and the provider packages that it imports."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    matches = set()
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes) and node not in docstrings:
            text = node.value if isinstance(node.value, str) else node.value.decode("latin-1")
            matches.update(match[1] or match[2] for match in WIRE_KEY_PATTERN.finditer(text))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
            matches.update(match[0] for name in names if (match := DIALECT_IMPORT_PATTERN.search(name)))
    return matches


def test_wire_keys_occur_only_in_dialects():
    paths = {path.relative_to(PACKAGE_DIRECTORY).as_posix(): path for path in PACKAGE_DIRECTORY.rglob("*.py")}
    assert "limits/estimator.py" in paths
    violations = {
        name: keys
        for name, path in paths.items()
        if not name.startswith(EXEMPT_PATHS) and (keys := find_wire_keys(path.read_text()))
    }
    assert violations == {}


def test_listed_wire_keys_are_used_by_dialects():
    used_keys = set().union(*(find_wire_keys(path.read_text()) for path in PACKAGE_DIRECTORY.glob("dialects/**/*.py")))
    assert set(WIRE_KEYS) - used_keys == set()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('options.get("generationConfig")', {"generationConfig"}),
        ('path.endswith(".tool_use_id")', {"tool_use_id"}),
        ("found = b'\"thinking\"' in body", {"thinking"}),
        ('found = dialect.name == "openai-chat"', {"openai-chat"}),
        ("from agenttrace.dialects.gemini.parts import get_field", {"agenttrace.dialects.gemini"}),
        ("from agenttrace.dialects import gemini", {"agenttrace.dialects.gemini"}),
        ('"""A docstring may mention cache_control."""', set()),
        ('message = "The model is thinking."', set()),
    ],
)
def test_find_wire_keys_reports_literals_and_imports(source, expected):
    assert find_wire_keys(source) == expected
