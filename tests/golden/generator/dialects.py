"""One session with a call in every dialect, streamed and not."""

from base64 import b64encode

from tests.golden.generator.wire import (
    build_anthropic_events,
    build_chat_exchange,
    build_chat_stream,
    build_eventstream_exchange,
    build_exchange,
    build_message,
    build_sse_exchange,
    build_tool_call,
    build_tool_result,
    encode_json,
)


def build_dialect_exchanges():
    return [
        *build_openai_chat_exchanges(),
        *build_responses_exchanges(),
        *build_anthropic_exchanges(),
        *build_gemini_exchanges(),
        *build_bedrock_exchanges(),
        *build_non_chat_exchanges(),
    ]


def build_openai_chat_exchanges():
    history = [build_message("user", "What is the weather in Tromsø and 北京?")]
    tool_call = build_tool_call("call_w1", "get_weather", city="Tromsø")
    function = tool_call["tool_calls"][0]["function"]
    first_part = {"index": 0, "id": "call_w1", "type": "function", "function": function | {"arguments": ""}}
    deltas = [
        {"role": "assistant", "tool_calls": [first_part]},
        {"tool_calls": [{"index": 0, "function": {"arguments": function["arguments"]}}]},
    ]
    return [
        build_chat_stream(history, deltas, finish="tool_calls", tool="get_weather"),
        build_chat_exchange(
            [*history, tool_call, build_tool_result("call_w1", "snow")],
            "Snow in Tromsø ❄. 北京 is unknown.",
            tool="get_weather",
            headers={"accept-encoding": "gzip"},
        ),
    ]


def build_responses_exchanges():
    path = "/openai/v1/responses"
    request = {"model": "golden-responses", "tools": [{"type": "function", "name": "get_ferry", "parameters": {}}]}
    usage = {"input_tokens": 25, "output_tokens": 20, "output_tokens_details": {"reasoning_tokens": 8}}
    response = {"object": "response", "model": "golden-responses", "status": "completed", "usage": usage}
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Check the ferry."}]}
    tool_call = {"type": "function_call", "call_id": "call_f1", "name": "get_ferry", "arguments": '{"to":"Bodo"}'}
    tool_result = {"type": "function_call_output", "call_id": "call_f1", "output": "noon"}
    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "At noon."}]}
    return [
        build_exchange(
            path,
            request | {"input": "When is the ferry?"},
            response | {"id": "resp_a1b2c3d4e5", "output": [reasoning, tool_call]},
        ),
        build_sse_exchange(
            path,
            request | {"previous_response_id": "resp_a1b2c3d4e5", "input": [tool_result], "stream": True},
            [
                {"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": "At noon."},
                {"type": "response.completed", "response": response | {"id": "resp_f6g7h8i9j0", "output": [answer]}},
            ],
        ),
    ]


def build_anthropic_exchanges():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="}}
    history = [build_message("user", [image, {"type": "text", "text": "Which bird is this?"}])]
    request = {"model": "golden-messages", "max_tokens": 100, "messages": history}
    return [
        build_sse_exchange(
            "/anthropic/v1/messages", request | {"stream": True}, build_anthropic_events("A puf", "fin.")
        ),
        build_exchange("/anthropic/v1/messages/count_tokens", request, {"input_tokens": 17}),
    ]


def build_gemini_exchanges():
    path = "/gemini/v1beta/models/golden-gemini"
    question = {"role": "user", "parts": [{"text": "How high is the peak?"}]}
    tool_call = {"role": "model", "parts": [{"functionCall": {"name": "get_height", "args": {"peak": "Stetind"}}}]}
    tool_result = {"role": "user", "parts": [{"functionResponse": {"name": "get_height", "response": {"m": 1392}}}]}
    request = {"tools": [{"functionDeclarations": [{"name": "get_height"}]}]}
    usage = {"promptTokenCount": 22, "candidatesTokenCount": 6, "thoughtsTokenCount": 4, "totalTokenCount": 32}
    contents = [{"role": "model", "parts": [{"text": text}]} for text in ("It is 1392", " metres high.")]
    return [
        build_exchange(
            f"{path}:generateContent",
            request | {"contents": [question]},
            {"candidates": [{"content": tool_call, "finishReason": "STOP"}], "usageMetadata": usage},
        ),
        build_sse_exchange(
            f"{path}:streamGenerateContent?alt=sse",
            request | {"contents": [question, tool_call, tool_result]},
            [
                {"candidates": [{"content": contents[0]}]},
                {"candidates": [{"content": contents[1], "finishReason": "STOP"}], "usageMetadata": usage},
            ],
        ),
    ]


def build_bedrock_exchanges():
    path = "/bedrock/model/golden-bedrock"
    question = build_message("user", [{"text": "Who owns the boat? I am bo@example.com."}])
    tool_call = build_message("assistant", [{"toolUse": {"toolUseId": "tooluse_1", "name": "get_owner", "input": {}}}])
    tool_result = build_message("user", [{"toolResult": {"toolUseId": "tooluse_1", "content": [{"text": "Bo"}]}}])
    request = {"toolConfig": {"tools": [{"toolSpec": {"name": "get_owner", "inputSchema": {"json": {}}}}]}}
    usage = {"inputTokens": 28, "outputTokens": 7, "totalTokens": 35}
    invoke_chunks = [encode_json(event).encode("latin-1") for event in build_anthropic_events("Cod.")]
    return [
        build_exchange(
            f"{path}/converse",
            request | {"messages": [question]},
            {"output": {"message": tool_call}, "stopReason": "tool_use", "usage": usage},
        ),
        build_eventstream_exchange(
            f"{path}/converse-stream",
            request | {"messages": [question, tool_call, tool_result]},
            [
                ("messageStart", {"role": "assistant"}),
                ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "You do, bo@example.com."}}),
                ("messageStop", {"stopReason": "end_turn"}),
                ("metadata", {"usage": usage}),
            ],
        ),
        build_eventstream_exchange(
            "/bedrock/model/anthropic.claude-golden/invoke-with-response-stream",
            {"max_tokens": 100, "messages": [build_message("user", "Name a fish.")]},
            [("chunk", {"bytes": b64encode(chunk).decode()}) for chunk in invoke_chunks],
        ),
        build_exchange(f"{path}/invoke", {"inputText": "herring"}, {"embedding": [0.5], "inputTextTokenCount": 2}),
        build_exchange(f"{path}/count-tokens", {"input": {"converse": {"messages": [question]}}}, {"inputTokens": 9}),
    ]


def build_non_chat_exchanges():
    gemini_content = {"parts": [{"text": "fjord"}]}
    usage = {"prompt_tokens": 3, "total_tokens": 3}
    responses_request = {"model": "golden-responses", "input": "glacier"}
    compaction = {"type": "compaction", "encrypted_content": "b3BhcXVl"}
    return [
        build_exchange(
            "/openai/v1/embeddings",
            {"model": "golden-embedding", "input": ["fjord"]},
            {"model": "golden-embedding", "data": [{"index": 0, "embedding": [0.25, -0.5]}], "usage": usage},
        ),
        build_exchange(
            "/openai/v1/completions",
            {"model": "golden-chat", "prompt": "North of"},
            {"choices": [{"text": " here", "finish_reason": "stop"}], "usage": usage | {"completion_tokens": 1}},
        ),
        build_exchange("/openai/v1/responses/input_tokens", responses_request, {"input_tokens": 2}),
        build_exchange(
            "/openai/v1/responses/compact",
            responses_request,
            {"id": "resp_k1l2m3n4o5", "output": [compaction], "usage": {"input_tokens": 2, "output_tokens": 1}},
        ),
        build_exchange(
            "/gemini/v1beta/models/golden-embedding:embedContent",
            {"content": gemini_content},
            {"embedding": {"values": [0.125]}},
        ),
        build_exchange(
            "/gemini/v1beta/models/golden-gemini:countTokens", {"contents": [gemini_content]}, {"totalTokens": 2}
        ),
        build_exchange("/openai/v1/models?team=north", None, {"data": [{"id": "golden-chat"}]}, method="GET"),
        build_exchange(
            "/openai/v1/audio/speech",
            {"model": "golden-speech", "input": "Hello"},
            chunks=["ID3\x00\xff\xfb\x90\x00\x01"],
            content_type="audio/mpeg",
        ),
    ]
