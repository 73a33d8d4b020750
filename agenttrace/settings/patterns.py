"""Validation of the RE2 patterns in settings."""

lazy import re2


def validate_pattern(name: str, pattern: str) -> None:
    """Raise ValueError if `pattern` is invalid or matches the empty string. `name` identifies it in the message."""
    options = re2.Options()
    options.log_errors = False
    try:
        empty_match = re2.compile(pattern, options).search("")
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ValueError(
            f"the pattern `{name}` is not valid ({reason}). Use RE2 syntax, which has no look-around or back-reference"
        ) from None
    if empty_match:
        raise ValueError(f"the pattern `{name}` matches empty text. Make it require at least one character")
