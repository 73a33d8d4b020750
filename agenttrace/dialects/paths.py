"""Reads and replaces the model name in request paths. Google and Bedrock put it there instead of in the body."""

import re
from urllib.parse import quote, unquote

_MODEL_PATTERN = re.compile(
    r"/(?:models|tunedModels|endpoints)/(?P<google>[^/:?]+):\w+/?(?:\?|$)"
    # An ARN contains slashes, which a client may have left unescaped.
    r"|/model/(?P<bedrock>[^?]{1,2048})/(?:converse|invoke|count-tokens)[\w-]*/?(?:\?|$)"
)


def parse_model_from_path(path: str) -> str | None:
    match = _MODEL_PATTERN.search(path)
    return unquote(match["google"] or match["bedrock"]) if match else None


def replace_model_in_path(path: str, model: str) -> str:
    match = _MODEL_PATTERN.search(path)
    if match is None:
        return path
    start, end = match.span("google" if match["google"] else "bedrock")
    return path[:start] + quote(model.removeprefix("models/"), safe="@") + path[end:]
