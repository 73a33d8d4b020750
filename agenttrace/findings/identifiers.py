"""Finds record identifiers in a reply. A model can know these only from its context."""

import re
import string
from typing import Any

from agenttrace.dialects.types import ToolCall
from agenttrace.findings.tool_spans import split_name_words

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
# Formats that identify an id without a label: a UUID, `ORD-48213` or `cus_9fK2mQx7Lw`.
_ID_FORMAT = re.compile(
    _UUID + r"|[A-Z]{2,8}-(?=[A-Z0-9-]{0,37}\d{3})[A-Z0-9-]{4,40}"
    r"|[a-z]{2,6}_(?=\w{0,39}\d)(?=\w{0,39}[A-Z])[A-Za-z0-9]{10,40}"
)
# Names of standards and products, and dates, which a model knows or can derive.
_WELL_KNOWN_CODE = re.compile(
    r"(?i:cve|cwe|ghsa|iso|iec|ieee|rfc|pep|sha|aes|rsa|utf|fips|nist|sp|ansi|astm|din|en|gb|mil|gpt|rtx|gtx|ecma|jsr"
    r"|jep|icd|covid|ora|err|error|http|epsg|cp|windows|fy)[-_]|\d{4}-\d\d(?:-\d\d)?$"
    r"|(?:19|20)\d\d(?:-\d{2,4}|-?[QHW]\d\d?)?$"
)
_NUMERIC_PART = re.compile(r"[0-9][0-9A-Z][A-Za-z0-9_-]{0,64}")
_WORD_CHARACTERS = string.ascii_letters + string.digits + "_-"
_RECORD_TYPES = (
    "order|ticket|tracking|confirmation|reference|booking|invoice|case|transaction|reservation|refund|receipt"
)
_NUMBER_WORDS = "number|no.|no|code|reference"
_CHINESE_LABELS = "单号|編號|编号|流水号|确认码|预订号"
_LABEL = re.compile(
    rf"(?:\b(?:id|(?:{_RECORD_TYPES})(?: (?:{_NUMBER_WORDS})|(?= ?#)|(?= $)))(?: is| was)?|{_CHINESE_LABELS})"
    r"[是为 :：#*`\"']{0,6}$"
)
_LABEL_SUFFIXES = tuple(f"id|is|was|{_RECORD_TYPES}|{_NUMBER_WORDS}|{_CHINESE_LABELS}".split("|"))
_LABEL_WORDS = f"{_RECORD_TYPES}|{_CHINESE_LABELS}".split("|")
_ID_WORD = re.compile(r"id(?<![a-z]id)")
_QUANTITY_SUFFIX = re.compile(r"[.,]\d| (?:units|items|pieces|dollars|euros|yen|usd|eur)\b", re.IGNORECASE)
_EXAMPLE_INDICATOR = re.compile(
    r"e\.g\.|example|such as|(?<!looks )(?<!seems )\blike\b|format|sample|placeholder|例如|比如|示例|格式|形如"
)
_NON_PROSE = re.compile(r"```.*?(?:```|$)|https?://\S+|\[redacted:[\w:]+\]", re.DOTALL)
_ID_ARGUMENT_VALUE = re.compile(r"#?(?=[\w-]*\d)[\w-]{4,64}", re.ASCII)
_CREATE_WORDS = split_name_words(
    "create add new insert register generate write todo todowrite plan upsert start save final"
)
_CALLER_CHOSEN_KEY_WORDS = split_name_words("idempotency request correlation trace client new model")
_MIN_TEXT_ID_CHARACTERS = 5
_MAX_LIST_ITEMS = 64
_MAX_DEPTH = 4


def find_ids_in_text(text: str, *, include_unlabeled: bool) -> list[str]:
    """Return the values in `text` that follow a label such as "order number".

    If `include_unlabeled` is true, also return the values that have the format of an id.
    """
    if "```" in text or "://" in text or "[redacted:" in text:
        text = _NON_PROSE.sub(" ", text)
    # Fast paths: skip the per-number scan if `text` cannot contain an id.
    if not _NUMERIC_PART.search(text):
        return []
    if not (_may_contain_label(text.lower()) or (include_unlabeled and _ID_FORMAT.search(text))):
        return []
    ids = []
    for match in _NUMERIC_PART.finditer(text):
        # Extend the match backwards to the start of its word.
        window = text[max(match.start() - 128, 0) : match.start()]
        preceding_text = window.rstrip(_WORD_CHARACTERS)
        value = (window[len(preceding_text) :] + match[0]).strip("-_")
        if len(value) < _MIN_TEXT_ID_CHARACTERS:
            continue
        preceding_text = preceding_text[-60:].lower()
        is_labeled = _ends_with_label(preceding_text) and not _QUANTITY_SUFFIX.match(text, match.end())
        is_id = is_labeled or (include_unlabeled and _ID_FORMAT.fullmatch(value))
        if is_id and not _WELL_KNOWN_CODE.match(value) and not _EXAMPLE_INDICATOR.search(preceding_text):
            ids.append(value)
    return list(dict.fromkeys(ids))


def _may_contain_label(text: str) -> bool:
    return any(word in text for word in _LABEL_WORDS) or bool(_ID_WORD.search(text))


def _ends_with_label(text: str) -> bool:
    return text.rstrip("是为 :：#*`\"'").endswith(_LABEL_SUFFIXES) and bool(_LABEL.search(text[-36:]))


def find_ids_in_tool_call(tool_call: ToolCall) -> list[str]:
    """Return the argument values that refer to existing records."""
    ids: list[str] = []
    _collect_ids(tool_call.arguments, "", split_name_words(tool_call.name), ids, 0)
    return ids


def _collect_ids(value: Any, key: str, tool_words: frozenset[str], ids: list[str], depth: int) -> None:
    """Append the ids in `value`, the argument named `key`, to `ids`."""
    if isinstance(value, dict) and depth < _MAX_DEPTH:
        for name, item in value.items():
            _collect_ids(item, name, tool_words, ids, depth + 1)
    elif isinstance(value, list) and depth < _MAX_DEPTH:
        for item in value[:_MAX_LIST_ITEMS]:
            _collect_ids(item, key, tool_words, ids, depth + 1)
    elif isinstance(value, str | int):
        text = str(value)
        if not _ID_ARGUMENT_VALUE.fullmatch(text) or _WELL_KNOWN_CODE.match(text):
            return
        key_words = split_name_words(key)
        # The caller may choose the id of a record that it creates, as in `create_user(user_id=...)`.
        is_caller_chosen = key_words & _CALLER_CHOSEN_KEY_WORDS or (
            tool_words & _CREATE_WORDS and key_words - {"id", "ids", "uuid", "name", "key"} <= tool_words
        )
        if not is_caller_chosen and (key_words & {"id", "ids", "uuid"} or _ID_FORMAT.fullmatch(text)):
            ids.append(text.lstrip("#"))
