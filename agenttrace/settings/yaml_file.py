"""Reads the YAML config file, and rejects typing and copy-paste errors that YAML would silently misinterpret."""

import re
from pathlib import Path
from typing import Any

import yaml

from agenttrace.errors import AgentTraceError
from agenttrace.settings.variables import VariableExpander

_DECIMAL_PATTERN = re.compile(r"[-+]?(0|[1-9][0-9_]{0,30})")
_CURLY_QUOTED_PATTERN = re.compile(r"[‘“„].*[’”“]", re.DOTALL)
# Text that copy-and-paste introduces, and that is hard to see in an editor.
_STRAY_TEXT_NAMES = {
    "\t": "tab",
    "\xa0": "no-break space",
    "\u3000": "full-width space",
    "：": "full-width colon",
    "```": "code fence",
}


class _SuspiciousYamlError(Exception):
    """The YAML is valid, but almost certainly does not mean what its author intended."""

    def __init__(self, node: yaml.Node, message: str) -> None:
        super().__init__(f"line {node.start_mark.line + 1}: {message}")


class _ConfigLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML silently keeps only the last of duplicate keys, which could discard a section such as `limits`.
        seen_keys = set()
        for key_node, _ in node.value:
            if (key := str(key_node.value)) in seen_keys:
                raise _SuspiciousYamlError(key_node, f"`{key}` is set twice. Remove one of them.")
            seen_keys.add(key)
        return super().construct_mapping(node, deep)

    def construct_decimal_int(self, node: yaml.ScalarNode) -> Any:
        # YAML 1.1 parses `010` as 8 and `1:30` as 90. Left as strings, they suit a string setting and fail any other.
        return self.construct_yaml_int(node) if _DECIMAL_PATTERN.fullmatch(node.value) else node.value

    def construct_checked_str(self, node: yaml.ScalarNode) -> str:
        # YAML treats curly quotes as part of the value, so a masking pattern inside them would never match.
        if not node.style and _CURLY_QUOTED_PATTERN.fullmatch(node.value):
            raise _SuspiciousYamlError(node, "the quotes are curly. Use straight quotes (') instead.")
        return self.construct_scalar(node)


_ConfigLoader.add_constructor("tag:yaml.org,2002:str", _ConfigLoader.construct_checked_str)
_ConfigLoader.add_constructor("tag:yaml.org,2002:int", _ConfigLoader.construct_decimal_int)
_ConfigLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_yaml(path: Path, expander: VariableExpander) -> Any:
    """Return the parsed file, or `{}` if it is empty. Raise `AgentTraceError` if it is unreadable or invalid."""
    try:
        data = path.read_bytes()
        loader = _ConfigLoader(data)
        if (root := loader.get_single_node()) is None:
            return {}
        _expand_variables(root, "", expander, set())
        return loader.construct_document(root) or {}
    except OSError as error:
        raise AgentTraceError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except _SuspiciousYamlError as error:
        raise AgentTraceError(f"{path}, {error}") from None
    except yaml.MarkedYAMLError as error:
        # `str(error)` would quote the line, which may contain a secret.
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        remedy = _describe_stray_text(data, line_number) or "Check the indentation and quotes on that line."
        raise AgentTraceError(f"{path}, line {line_number}: not valid YAML ({error.problem}). {remedy}") from None
    except RecursionError:
        raise AgentTraceError(f"{path} is nested too deeply to be a config file.") from None
    except yaml.YAMLError:
        raise AgentTraceError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _expand_variables(node: yaml.Node, name: str, expander: VariableExpander, visited: set[yaml.Node]) -> None:
    """Expand the strings under `node`, the setting `name`, in place. They stay strings, and are not parsed as YAML."""
    if node in visited:  # An alias.
        return
    visited.add(node)
    if isinstance(node, yaml.MappingNode):
        for key_node, value_node in node.value:
            _expand_variables(value_node, f"{name}.{key_node.value}".removeprefix("."), expander, visited)
    elif isinstance(node, yaml.SequenceNode):
        for item_node in node.value:
            _expand_variables(item_node, name, expander, visited)
    elif node.tag == "tag:yaml.org,2002:str":
        if name == "token" and not node.value.strip():
            raise _SuspiciousYamlError(node, "`token` is empty. Set a token, or remove the key.")
        try:
            node.value = expander.expand_value(name, node.value)
        except ValueError as error:
            raise _SuspiciousYamlError(node, f"`{name}` {error}") from None


def _describe_stray_text(data: bytes, error_line_number: int) -> str | None:
    """Return a remedy for stray text near a syntax error, or None if there is none.

    The parser often fails one line late, so the preceding line is searched too.
    """
    lines = data.decode(errors="replace").splitlines()
    for line_number in range(min(error_line_number, len(lines)), max(error_line_number - 2, 0), -1):
        for text, name in _STRAY_TEXT_NAMES.items():
            if text in lines[line_number - 1]:
                return f"Line {line_number} has a {name}. Retype the line without it."
        if re.search(r"[\[{].*[ ,\[]\$\{|\[\$\{", lines[line_number - 1]):
            return "Inside `[...]` or `{...}`, put a value with `${NAME}` in quotes."
    return None
