"""Replacement of bound values in a recorded body."""

import json
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.dialects import get_dialect_by_name
from agenttrace.replay.rewriting import rewrite_body
from tests.support.provider_payloads import build_chat_chunk, encode_sse

DIRECTORY_PAIRS = [("/srv/old", "/opt/a much longer name"), ("/srv/项目", "/b"), (r"C:\src\a", r"D:\Köln")]


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.sampled_from(DIRECTORY_PAIRS), st.lists(st.integers(0, 90)), st.booleans(), st.booleans())
def test_rewrite_body_replaces_value_split_across_deltas(directories, boundaries, ascii_arguments, ascii_events):
    old_directory, new_directory = directories

    def build_command(directory):
        return f"cd {directory}\n{directory} && ls {old_directory}2"

    def split_text(text):
        return [text[start:end] for start, end in pairwise([0, *sorted(boundaries), None])]

    arguments = json.dumps({"command": build_command(old_directory)}, ensure_ascii=ascii_arguments)
    deltas = [{"content": piece} for piece in split_text(build_command(old_directory))]
    for piece in split_text(arguments):
        deltas.append({"tool_calls": [{"index": 0, "function": {"name": "sh", "arguments": piece}}]})
    stream = encode_sse(*(json.dumps(build_chat_chunk(delta), ensure_ascii=ascii_events).encode() for delta in deltas))

    rewritten = rewrite_body(stream, {old_directory: new_directory}, is_streamed=True)

    message = get_dialect_by_name("openai-chat").parse_reply(200, rewritten).message
    expected = build_command(new_directory)
    assert (message.text, message.tool_calls[0].arguments) == (expected, {"command": expected})


def test_rewrite_body_preserves_signed_strings_and_numbers():
    content = [{"thinking": "PID 4312", "signature": "a/4312/b"}, {"text": "PID 4312"}]
    body = json.dumps({"content": content, "n": 4312}).encode()
    rewritten = json.loads(rewrite_body(body, {"4312": "5120"}, is_streamed=False))
    assert rewritten == {"content": [content[0], {"text": "PID 5120"}], "n": 4312}
