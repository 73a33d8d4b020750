"""Normalization of the order of skills. Gemini CLI lists them in the order in which their files finished loading."""

import re
from typing import Any

SKILL_TOOL_NAME = "activate_skill"
_SKILL_ELEMENT = re.compile(r"(?s)<skill>.*?(?:</skill>|\Z)")
_AVAILABLE_SKILL_NAMES = re.compile(r"(?<=\(Available: )[^()]+")


def sort_skills_in_text(text: str) -> str:
    """Return `text` with its `<skill>` elements sorted."""
    elements = iter(sorted(_SKILL_ELEMENT.findall(text)))
    return _SKILL_ELEMENT.sub(lambda _: next(elements), text)


def sort_skills_in_tools(value: Any, in_skill_tool: bool = False) -> Any:
    """Return the tool definitions `value` with the skill names sorted in the skill tool's description and schema."""
    if isinstance(value, dict):
        in_skill_tool = in_skill_tool or value.get("name") == SKILL_TOOL_NAME
        return {key: sort_skills_in_tools(item, in_skill_tool) for key, item in value.items()}
    if isinstance(value, list):
        items = [sort_skills_in_tools(item, in_skill_tool) for item in value]
        return sorted(items, key=str) if in_skill_tool else items
    if in_skill_tool and isinstance(value, str):
        return _AVAILABLE_SKILL_NAMES.sub(lambda names: ", ".join(sorted(names[0].split(", "))), value)
    return value
