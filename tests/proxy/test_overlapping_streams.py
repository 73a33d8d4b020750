"""Linking through real sockets, when the provider keeps each stream open after its final event."""

from contextlib import ExitStack

import pytest

from tests.support.mock_provider import StreamStall, build_stream_response
from tests.support.streamed_conversations import StreamedConversation


@pytest.mark.parametrize("style", ["chat", "previous_response_id"])
def test_calls_form_one_chain_when_earlier_streams_are_open(proxy, provider, style):
    conversation = StreamedConversation(style, f"Overlap the {style} streams.")
    call_ids, stalls = [], []
    with ExitStack() as stack:
        for index in range(5):
            body = conversation.body
            stream = conversation.add_tool_step(f"{style} part {index}")
            stalls.append(StreamStall())
            provider.enqueue_responses(build_stream_response(stream, stalls[-1]))
            response = stack.enter_context(proxy.open_request(proxy.openai_prefix + conversation.path, body))
            assert response.read(len(stream)) == stream
            call_ids.append(response.headers["x-agenttrace-call"])
            if index in (0, 4):
                stalls[-1].release()
                response.read()
        proxy.workspace.wait_for_call_row(call_ids[-1])
        stalls[2].release()
    for stall in stalls:
        stall.release()
    rows = list(map(proxy.workspace.wait_for_call_row, call_ids))
    assert [(row["step"], row["previous_id"], row["outcome"]) for row in rows] == [
        (step, previous_id, "ok") for step, previous_id in enumerate([None, *call_ids[:-1]], 1)
    ]
    assert f"{style} part 3" in proxy.workspace.run_cli("show", rows[0]["session_id"], "--step", "5").stdout
