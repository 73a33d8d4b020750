"""Classification of tool results as `ok`, `error` or `unknown`."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.analysis.tool_status import classify_tool_result
from agenttrace.dialects.types import ToolResult

TRACEBACK = "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n    go()\nKeyError: 'city'"
GEMINI_SHELL = (
    "Command: make\nDirectory: (root)\nOutput: hi\nError: (none)\nExit Code: {}\nSignal: (none)\n"
    "Background PIDs: (none)\nProcess Group PGID: 71"
)
CODEX_SHELL = "Chunk ID: 9f\nWall time: 0.1 seconds\nProcess exited with code {}\nOriginal token count: 9\nOutput:\n{}"

FAILED_RESULTS = [
    # Frameworks
    "ValueError('boom: disk full')",
    "An error occurred while running the tool. Please try again. Error: boom",
    "Error: ValueError('boom: disk full')\n Please fix your mistakes.",
    "Error:\nError executing tool 'explode' with arguments {'x': 1}: ValueError: boom\nPlease try again",
    'Wrong location, I only know about "London".\n\nFix the errors and try again.',
    "I encountered an error while trying to use the tool. This was the error: boom",
    "Tool 'count' has reached its usage limit of 2 times and cannot be used anymore.",
    "Tool execution failed: boom",
    "Tool 'search' raised an exception: boom",
    "get_wether is not a valid tool, try one of [get_weather].",
    "<tool_use_error>File has not been read yet.</tool_use_error>",
    "MCP error -32602: Invalid arguments",
    "1 validation error for Weather\ncity\n  Field required",
    [{"type": "missing", "loc": ["city"], "msg": "Field required"}],
    {"content": [{"type": "text", "text": "no"}], "isError": True},
    [{"type": "text", "text": "Error: no such table"}],
    {"type": "web_search_tool_result_error", "error_code": "max_uses_exceeded"},
    {"outcome": "OUTCOME_FAILED", "output": "x"},
    {"result": "Error: city is unknown"},
    {"content": '{"error": "boom"}'},
    # Shells
    "Exit code 3\nhi",
    "Script failed\nWall time 0.1 seconds",
    'Script completed\nWall time 0.1 seconds\nOutput:\n{"chunk_id":"a1","wall_time_seconds":0.1,"exit_code":3}',
    CODEX_SHELL.format(2, "Exit code: 0"),
    {"output": GEMINI_SHELL.format(3)},
    {"output": "hi", "metadata": {"exit_code": 1}},
    [{"stdout": "", "outcome": {"type": "exit", "exit_code": 0}}, {"stdout": "", "outcome": {"type": "timeout"}}],
    {"stdout": "x" * 100_000, "returncode": 2},
    "line\n" * 1000 + "[Command finished with exit code 1]",
    "exitcode: 1 (execution failed)\nCode output: x",
    "Command timed out after 120 seconds",
    "bash: line 1: pyhton: command not found",
    "cat: notes.txt: No such file or directory",
    "ls: cannot access 'my file': No such file or directory",
    "fatal: not a git repository",
    TRACEBACK,
    # Tools that catch their own exceptions
    "Error fetching weather: timeout",
    "ERROR: city is unknown",
    "[ERROR] city is unknown",
    "requests.exceptions.ConnectionError: refused",
    "java.lang.NullPointerException",
    "Failed to connect to the database",
    "Weather lookup failed: timeout",
    "Sorry, I couldn't fetch the weather",
    "**Error**: no such city",
    "\x1b[31mError:\x1b[0m no such city",
    "File 'a.wav' not found. Available files: audio",
    "[Errno 13] Permission denied: '/etc/x'",
    "ENOENT: no such file or directory, open 'a'",
    "HTTP 503 Service Unavailable",
    "404 Client Error: Not Found for url: x",
    "Request failed with status code 500",
    '"Error: quoted by json.dumps"',
    {"error": "boom"},
    {"error": {"code": 7, "message": "boom"}, "city": "Paris"},
    {"error": "boom", "dump": "x" * 300_000},
    {"success": False},
    {"ok": False, "items": []},
    {"status": "error", "city": "Paris"},
    {"status": "failed", "reason": "no stock"},
    {"statusCode": 502, "body": ""},
    {"code": 401, "msg": "token 已过期"},
    {"errcode": 40013, "errmsg": "invalid appid"},
    {"errors": [{"message": "no such field"}], "data": None},
    "{'city': 'Paris', 'error': 'boom'}",
    '{:error=>"boom"}',
    "status='error' message='no such recipe'",
    # Chinese
    "错误：城市不存在",
    "查询天气失败：连接被拒绝",
    "工具调用失败",
    "请求超时，请稍后重试",
    "抱歉，无法获取天气信息",
    "文件 a.txt 不存在",
    {"状态": "失败"},
]

SUCCESSFUL_RESULTS = [
    {"temp": 21},
    "Sunny, 22°C",
    "北京：晴，21 度",
    "404",
    "500 apples",
    "null",
    {},
    [],
    "No results found.",
    {"error": None, "temp": 21},
    {"error": "", "errors": []},
    {"error": False},
    {"error": 0.03, "estimate": 4.2},
    {"errcode": 0, "errmsg": "ok"},
    {"code": 200, "msg": "成功"},
    {"code": 404, "area": "Atlanta"},
    {"exit_code": 0, "stderr": "error: retrying", "error": "a warning on stderr"},
    {"status": "success", "message": "Error handling was added"},
    {"path": "log.txt", "content": "Error: disk full"},
    {"issues": [{"error": "boom"}]},
    [{"id": 1, "error": "boom"}, {"id": 2, "error": None}],
    {"time": "10:00", "level": "error", "error": "boom"},
    "{'error': None, 'temp': 21}",
    "{'rows': [{'error': 'boom'}]}",
    {"output": GEMINI_SHELL.format(0)},
    CODEX_SHELL.format(0, TRACEBACK + "\nExit code: 1"),
    "Error handling in Rust\n\nRust groups errors into two kinds.",
    "Error rates by region:\nnorth 2%\nsouth 3%",
    "Exceptional service, would come again",
    "Build finished with 0 errors",
    "12 passed, 0 failed",
    "src/a.py:10:    raise ValueError('boom')",
    "src/a.py:10:    raise ValueError('boom')\nsrc/b.py:3:# Error: never",
    "def main():\n    exit_code = 1\n    return 1",
    "2027-01-02 10:00:01 ERROR connection refused",
    "2027-01-02 10:00:01 ERROR request failed\n" + TRACEBACK,
    "Results for 'timeout':\n1. Error: connection timed out - a forum\n2. Failed to connect",
    "错误处理指南\n\n第一章：异常",
    "检查完成，没有错误",
]

AMBIGUOUS_RESULTS = [
    "",
    "  \n",
    "boom: disk full",
    "User not found",
    "Test failed: 3 of 10",
    "The upload was unsuccessful",
    "未找到该用户",
    {"detail": "Not Found"},
    {"job": 7, "status": "failed"},
    {"file": "a.py", "errors": ["E501"]},
    "ERROR db is down\nINFO retrying\nINFO connected",
    "starting\n" + TRACEBACK,
]


def to_text(result):
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


@pytest.mark.parametrize(
    ("expected", "results"), [("error", FAILED_RESULTS), ("ok", SUCCESSFUL_RESULTS), ("unknown", AMBIGUOUS_RESULTS)]
)
def test_status_is_inferred_from_result_format(expected, results):
    statuses = [(text[:100], classify_tool_result(ToolResult(text))) for text in map(to_text, results)]
    assert [(text, actual) for text, actual in statuses if actual != expected] == []


@pytest.mark.parametrize(
    ("name", "text", "is_error", "expected"),
    [
        ("get_weather", "Sunny", True, "error"),
        ("get_weather", "", False, "ok"),
        ("get_weather", "User not found", False, "ok"),
        ("get_weather", '{"error": "boom"}', False, "error"),
        ("Bash", TRACEBACK, False, "ok"),
        ("bash", "hi\n", None, "unknown"),
        ("bash", "hi\nExit code: 0", None, "ok"),
        ("run_python", "starting\n" + TRACEBACK, None, "error"),
        ("read_file", "starting\n" + TRACEBACK, None, "ok"),
        ("read_file", TRACEBACK, None, "unknown"),
        ("Read", TRACEBACK, False, "ok"),
        ("read_file", "Error: no such file", None, "error"),
        ("get_build_logs", "compiling\nexit status 1", None, "ok"),
    ],
)
def test_status_depends_on_error_flag_and_tool_name(name, text, is_error, expected):
    assert classify_tool_result(ToolResult(text, name=name, is_error=is_error)) == expected


def test_middle_of_long_result_is_ignored():
    filler = "an ordinary line\n" * 100_000
    assert classify_tool_result(ToolResult(f"{filler}Error: boom\nExit code: 1\n{TRACEBACK}\n{filler}")) == "ok"


@pytest.mark.parametrize("text", ["[" * 100_000, '{"result":' * 500 + "1" + "}" * 500, "{a:" + "9" * 9000, "\ud800"])
def test_malformed_result_is_ok(text):
    assert classify_tool_result(ToolResult(text)) == "ok"


FIELD_NAMES = st.sampled_from(
    ["error", "errors", "status", "code", "msg", "result", "outcome", "metadata", "stdout", "type"]
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(FIELD_NAMES, children, max_size=4),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(JSON_VALUES, st.sampled_from([json.dumps, repr]))
def test_any_value_has_status_and_nested_data_is_never_an_error(value, serialize):
    assert classify_tool_result(ToolResult(serialize(value))) in ("ok", "error", "unknown")
    assert classify_tool_result(ToolResult(serialize({"rows": [value]}))) == "ok"
