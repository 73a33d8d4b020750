"""Loads and validates settings. Flags override environment variables, which override the config file."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
lazy import difflib

import msgspec
from msgspec import inspect

from agenttrace.errors import AgentTraceError
from agenttrace.settings import Settings
from agenttrace.settings.variables import VariableExpander
lazy from agenttrace.settings.yaml_file import read_yaml  # PyYAML is slow to import.

DEFAULT_CONFIG_FILE = Path("agenttrace.yaml")


def load_settings(config: str | Path | None = None, flags: Mapping[str, object] | None = None) -> Settings:
    """Return the merged settings, or raise `AgentTraceError` with the source of an invalid value.

    `config` is the path of the config file. `flags` maps dotted names, such as `limits.max_calls`, to values;
    a value of None is ignored.
    """
    path = find_config_file(config)
    expander = VariableExpander()
    try:
        return _merge_settings(_load_config_file(path, expander) if path else {}, flags or {})
    except AgentTraceError as error:
        raise AgentTraceError(expander.redact_message(str(error))) from None


def _merge_settings(values: dict[str, Any], flags: Mapping[str, object]) -> Settings:
    """Return the settings that result from overriding `values` with the environment and then with `flags`."""
    # Interdependent settings may be valid only once all sources are merged, so an intermediate error is not raised.
    # It is remembered, to attribute an error that remains to the variable that introduced it.
    error_sources: dict[str, str] = {}
    for name, type_info in iter_leaf_settings(inspect.type_info(Settings)):
        if text := os.environ.get(get_env_var_name(name)):
            is_list = isinstance(type_info, inspect.CollectionType)
            _set_nested_value(values, name, [item.strip() for item in text.split(",")] if is_list else text)
            try:
                _convert_settings(values)
            except msgspec.ValidationError as error:
                error_sources.setdefault(str(error), get_env_var_name(name))
    for name, value in flags.items():
        if value is not None:
            _set_nested_value(values, name, value)
    try:
        return _convert_settings(values)
    except msgspec.ValidationError as error:
        raise _build_settings_error(error, error_sources.get(str(error), "the command line")) from None


def find_config_file(config: str | Path | None) -> str | Path | None:
    """Return `config`, else the file named by AGENTTRACE_CONFIG, else the default file. None if there is none."""
    return config or os.environ.get("AGENTTRACE_CONFIG") or _find_default_config_file()


def get_env_var_name(setting_name: str) -> str:
    return "AGENTTRACE_" + setting_name.upper().replace(".", "_")


def unwrap_type(type_info: inspect.Type) -> inspect.Type:
    """Return `type_info` without its metadata and without `| None`."""
    if isinstance(type_info, inspect.Metadata):
        return unwrap_type(type_info.type)
    if isinstance(type_info, inspect.UnionType):
        return unwrap_type(next(member for member in type_info.types if not isinstance(member, inspect.NoneType)))
    return type_info


def iter_leaf_settings(type_info: inspect.Type, prefix: str = "") -> Iterator[tuple[str, inspect.Type]]:
    """Yield the dotted name and type of each setting that an environment variable can set, which excludes mappings."""
    type_info = unwrap_type(type_info)
    if isinstance(type_info, inspect.StructType):
        for field in type_info.fields:
            yield from iter_leaf_settings(field.type, f"{prefix}{field.name}.")
    elif not isinstance(type_info, inspect.DictType):
        yield prefix[:-1], type_info


def _find_default_config_file() -> Path | None:
    if DEFAULT_CONFIG_FILE.is_file():
        return DEFAULT_CONFIG_FILE
    # Ignoring the file would silently disable its limits and masking rules.
    if (yml_path := DEFAULT_CONFIG_FILE.with_suffix(".yml")).is_file():
        raise AgentTraceError(f"Found {yml_path}, but the config file must be named {DEFAULT_CONFIG_FILE}. Rename it.")
    return None


def _load_config_file(path: str | Path, expander: VariableExpander) -> dict[str, Any]:
    values: dict[str, Any] = _normalize_value(read_yaml(Path(path), expander), inspect.type_info(Settings), "", path)
    try:
        _convert_settings(values)
    except msgspec.ValidationError as error:
        raise _build_settings_error(error, str(path), is_file=True) from None
    return values


def _normalize_value(value: Any, type_info: inspect.Type, prefix: str, path: str | Path) -> Any:
    """Return `value` without its null settings, so that they keep their defaults. Reject unknown keys."""
    type_info = unwrap_type(type_info)
    if isinstance(value, list) and isinstance(type_info, inspect.CollectionType):
        return [_normalize_value(item, type_info.item_type, prefix, path) for item in value]
    if isinstance(value, dict) and isinstance(type_info, inspect.DictType):
        if null_keys := [key for key, item in value.items() if item is None]:
            raise AgentTraceError(f"{path}: `{prefix}{null_keys[0]}` has no value. Set a value, or remove the key.")
        item_type = type_info.value_type
        return {str(key): _normalize_value(item, item_type, f"{prefix}{key}.", path) for key, item in value.items()}
    if not (isinstance(value, dict) and isinstance(type_info, inspect.StructType)):
        return value
    field_types = {field.name: field.type for field in type_info.fields}
    for key in value:
        if key not in field_types:
            known_names = [prefix + name for name in field_types]
            known_names += [name for name, _ in iter_leaf_settings(inspect.type_info(Settings))]
            suggestion = difflib.get_close_matches(f"{prefix}{key}", known_names, n=1, cutoff=0)[0]
            raise AgentTraceError(f"{path}: `{prefix}{key}` is not a setting. Did you mean `{suggestion}`?")
    return {
        key: _normalize_value(item, field_types[key], f"{prefix}{key}.", path)
        for key, item in value.items()
        if item is not None
    }


def _set_nested_value(values: dict[str, Any], dotted_name: str, value: object) -> None:
    *sections, key = dotted_name.split(".")
    for section in sections:
        values = values.setdefault(section, {})
    values[key] = value


def _convert_settings(values: object) -> Settings:
    return msgspec.convert(values, Settings, strict=False)


def _build_settings_error(error: msgspec.ValidationError, source: str, is_file: bool = False) -> AgentTraceError:
    message = str(error).replace("`$.", "`")
    remedy = ""
    if re.match(r"Expected `str( \| null)?`, got `(int|float|bool)`", message):
        remedy = " Put the value in quotes."
    elif is_file and not error.__cause__:  # An error with a cause comes from `__post_init__` and includes a remedy.
        remedy = " See config.example.yaml for the format of each setting."
    return AgentTraceError(f"{source}: {message}.{remedy}")
