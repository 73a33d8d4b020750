"""Expands `${NAME}` in the values of the config file, and keeps the expanded text out of error messages."""

import os
import re

from agenttrace.settings.patterns import validate_pattern

_REFERENCE = r"\$\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)\}"
_TEXT_TOKEN_PATTERN = re.compile(rf"(?P<escape>\$\$\{{)|{_REFERENCE}|(?P<malformed>\$\{{)")
# An escape, a `\Q...\E` literal and a character class are skipped. Anywhere else in a regular expression, `${NAME}`
# would be text after the end anchor, which never matches.
_REGEX_TOKEN_PATTERN = re.compile(
    rf"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]?|{_REFERENCE}", re.DOTALL
)
_REGEX_SETTINGS = ("privacy.patterns.", "replay.volatile_patterns")
_MIN_UNQUOTED_REDACTION_LENGTH = 4


class VariableExpander:
    """Remembers each value that it has expanded, because any of them may be a secret."""

    def __init__(self) -> None:
        self._templates_by_value: dict[str, str] = {}

    def expand_value(self, setting_name: str, template: str) -> str:
        """Return `template` with its variables expanded, or raise ValueError with the cause and the remedy."""
        if setting_name == "token" and re.fullmatch(r"\$[A-Z_]+|%[A-Z_]+%", template):
            raise ValueError("would be used literally. Write an environment variable as `${NAME}`.")
        if "${" not in template:
            return template
        is_regex = setting_name.startswith(_REGEX_SETTINGS)
        value = (_REGEX_TOKEN_PATTERN if is_regex else _TEXT_TOKEN_PATTERN).sub(_replace_token, template)
        if value != template:
            self._templates_by_value[value] = template
            if is_regex:
                try:
                    validate_pattern(setting_name, value)
                except ValueError:  # Its message quotes part of the pattern.
                    message = "is not valid RE2, or matches empty text, once expanded. Check its variables."
                    raise ValueError(message) from None
        return value

    def redact_message(self, message: str) -> str:
        """Return `message` with each expanded value replaced by the text that the config file has for it."""
        for value in sorted(self._templates_by_value, key=len, reverse=True):
            template = self._templates_by_value[value]
            message = message.replace(repr(value), repr(template)).replace(f"`{value}`", f"`{template}`")
            if len(value) >= _MIN_UNQUOTED_REDACTION_LENGTH:
                message = message.replace(value, template)
        return message


def _replace_token(match: re.Match[str]) -> str:
    match match.lastgroup:
        case "escape":
            return "${"
        case "malformed":
            raise ValueError("has a `${` that is not of the form `${NAME}`. Write `$${` for a literal `${`.")
        case "name":
            name = match["name"]
            value = os.environ.get(name)
            if value is None or not value.strip():
                raise ValueError(
                    f"uses the environment variable {name}, which is {'not set' if value is None else 'empty'}. "
                    "Set it, or write `$${` for a literal `${`."
                )
            return value
    return match[0]
