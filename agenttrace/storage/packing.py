"""Compression of stored blobs."""

import threading
from compression import zstd

from agenttrace.errors import AgentTraceError

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_OPTIONS: dict[int, int] = {zstd.CompressionParameter.compression_level: 4, zstd.CompressionParameter.checksum_flag: 1}
_MIN_COMPRESSED_BYTES = 256
_DICTIONARY_THRESHOLD_BYTES = 2048

# The zstd dictionary for short blobs, which have too little internal repetition to compress and consist mostly of
# these strings. It is part of the storage format: changing it makes existing blobs unreadable.
_PHRASES = (
    b'https://api.anthropic.com https://api.openai.com {"upstream_url":"http://127.0.0.1:'
    b'{"candidates":[{"content":{"role":"model","parts":[{"text":"functionCall":{"name":"args":{"thoughtSignature":"'
    b'"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":,"candidatesTokenCount":,"totalTokenCount":'
    b'"modelVersion":"gemini-"responseId":"functionResponse":{"name":"response":{'
    b'{"id":"msg_","type":"message","role":"assistant","model":"claude-","content":[{"type":"text","text":"'
    b'{"type":"tool_use","id":"toolu_","name":"","input":{"stop_reason":"end_turn","stop_sequence":null,'
    b'{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_","cache_control":{"type":"ephemeral"}'
    b'"cache_creation_input_tokens":0,"cache_read_input_tokens":0,"service_tier":"default","system_fingerprint":"fp_'
    b'{"type":"function_call_output","call_id":"call_","output":"{"type":"output_text","status":"completed"'
    b'"input_tokens_details":"prompt_tokens_details":{"cached_tokens":0,"audio_tokens":0},"completion_tokens_details":'
    b'{"reasoning_tokens":0,"accepted_prediction_tokens":0,"rejected_prediction_tokens":0}"refusal":null,'
    b'"annotations":[]},"logprobs":null,{"role":"tool","tool_call_id":"call_'
    b'["accept","application/json"],["accept-encoding","gzip, deflate"],["connection","keep-alive"],["user-agent","'
    b'["x-stainless-lang","python"],["x-stainless-package-version","x-stainless-runtime-version","x-stainless-os",'
    b'["x-stainless-retry-count","0"],["anthropic-version","["x-api-key",""],["set-cookie",""],["x-request-id","req_'
    b'["x-ratelimit-limit-requests","x-ratelimit-remaining-tokens","x-ratelimit-reset-","anthropic-ratelimit-'
    b'["transfer-encoding","chunked"],["content-type","text/event-stream"],["server","["date"," GMT"],'
    b'{"id":"chatcmpl-","created":,"model":"gpt-","object":"chat.completion","choices":[{"index":0,"message":'
    b'{"role":"assistant","content":null,"tool_calls":[{"id":"call_","type":"function","function":{"name":"'
    b'","arguments":"{\\"}"}}]},"finish_reason":"tool_calls"}],"finish_reason":"stop"}],"usage":{"prompt_tokens":'
    b'{"request_headers":[["host","127.0.0.1:"],["content-type","application/json"],["authorization",""],'
    b'["content-length",""]],"fields":{"":"","tools":""},"history":[[0,],"depth":,"response_headers":[["content-type",'
    b'"reply":{"message":{"role":"assistant","parts":["tool_calls":[{"name":"","id":"call_","arguments":{"'
    b'"finish":"stop","raw_finish":"stop","finish":"tool_calls","raw_finish":"tool_calls","complete":true,"usage":'
    b'{"input_tokens":,"output_tokens":},"raw_usage":{"prompt_tokens":,"completion_tokens":,"total_tokens":}},'
    b'"streamed":true,"first_token_offset":"timing":[["responded_ms":'
)
_DICTIONARY = zstd.ZstdDict(_PHRASES, is_raw=True)


class DamagedContentError(AgentTraceError):
    """A stored blob cannot be decoded. `subject` names it."""

    def __init__(self, subject: str = "A stored value") -> None:
        super().__init__(
            f"{subject} is damaged in the database. Restore the database from a backup, "
            "or remove the session's content with `agenttrace delete`."
        )


class _Compressors(threading.local):
    """Reusable compressors. Each thread has its own, so that a large blob on one thread does not block another."""

    def __init__(self) -> None:
        self.with_dictionary = zstd.ZstdCompressor(options=_OPTIONS, zstd_dict=_DICTIONARY)
        self.without_dictionary = zstd.ZstdCompressor(options=_OPTIONS)


_compressors = _Compressors()


def pack(data: bytes) -> bytes:
    """Return `data` as one zstd frame, or unchanged if it is very short, so that it stays readable in SQL."""
    if len(data) < _MIN_COMPRESSED_BYTES and not data.startswith(_ZSTD_MAGIC):
        return data
    is_short = len(data) < _DICTIONARY_THRESHOLD_BYTES
    compressor = _compressors.with_dictionary if is_short else _compressors.without_dictionary
    return compressor.compress(data, zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(data: bytes) -> bytes:
    """Return the original bytes of a blob that `pack` produced, or raise `DamagedContentError`."""
    try:
        # A `ZstdDecompressor` cannot be reused, because it decodes only one frame.
        return zstd.decompress(data, _DICTIONARY) if data.startswith(_ZSTD_MAGIC) else data
    except zstd.ZstdError:
        raise DamagedContentError from None


def unpack_artifact(data: bytes, size: int) -> bytes:
    """Call `unpack`, and check the result's `size`, because a frame with a damaged header looks uncompressed."""
    if len(content := unpack(data)) != size:
        raise DamagedContentError
    return content
