"""Classifies a tool result as a success or a failure from its text.

Tools report a failure at the start or the end of a result. The middle is the tool's data and is never examined.
"""

import re

from agenttrace.enums import ToolStatus

MAX_EDGE_CHARACTERS = 400
"""The number of characters that are examined at each end of a result."""

_FAILURE_PREFIXES = (
    # The word "error" as a label or in a report, but not as a topic ("Error handling in Rust").
    r"[❌⛔✗✘]|<(?:tool_use_|tool_)?error>|(?:npm )?err[:!]|npm error ",
    r"(?:(?:tool|mcp|api|http|script|execution|input|validation|unexpected|internal|server|client|network|connection"
    r"|runtime|syntax|parse|request|database|sql|system|fatal|unhandled|uncaught) ){0,3}(?:error|exception)"
    r"(?: ?[:：!]| - |\.?$| \(?(?:code|status)?:? ?-?\d+\)?(?:[:.]| -| \(|$)|\[\w+\]:"
    r"| (?:occurred|while|when|during|from|at |in [^:]{1,80}:)"
    r"| (?!handling|logging|reporting|tracking|monitoring|correcting|checking|coding)[a-z]+ing\b)",
    r"(?:an?|the following) (?:\w+ )?(?:error|exception) (?:has )?(?:occurred|was (?:raised|thrown))",
    r"(?:sorry, )?(?:i encountered|there was) an error\b|something went wrong",
    # A statement of the operation that failed.
    r"(?:failed|unable) to\b|(?:failed|failure|fatal|panic)(?:[:!]|\.?$)",
    r"(?!tests? |no(?:ne|thing)? )(?:[a-z][\w-]* ){1,3}failed(?::|\.?$| with (?:status|error|code|http))",
    r"(?:sorry, )?(?:i )?(?:could not|couldn't|cannot) "
    r"(?:find|connect|open|read|write|parse|resolve|access|fetch|retrieve|load|execute|get)\b",
    r"(?:the )?(?:tool|function|script|command|code|request|operation|execution|query|search|validation|connection"
    r"|authentication|apply_patch)(?: ['\"`]?[\w.-]{1,64}['\"`]?){0,2}? (?:has |was )?"
    r"(?:raised an?\b|(?:failed|timed out|aborted|rejected|denied|refused)"
    r"(?:[:.!,]|$| (?:with|after|at|due|by|because|\()))",
    r"(?:the )?(?:file|directory|path|tool|function|command)(?: \S{1,200})? (?:(?:was )?not found|does not exist)",
    # Frameworks that reject a call.
    r"(?:unknown|unsupported|no such) (?:tool|function|file)\b|[\w.-]{1,80} is not a valid tool",
    r"tool \S{1,80} has reached its usage limit|invalid (?:json|input|argument|parameter|tool|api key)",
    r"(?:permission|access) denied(?:[:.]|$| \(| for )|rate limit (?:exceeded|reached)|[1-9]\d* validation errors?\b",
    # Operating systems, shells and interpreters.
    r"\[(?:errno|winerror) -?\d+\]|e(?:noent|acces|perm|isdir|notdir|exist|connrefused|connreset|timedout):",
    r"(?:/usr)?(?:/bin/)?(?:bash|sh|zsh): .{0,200}(?:not found|denied|no such file|syntax error)",
    r"[a-z][\w.-]{0,30}: (?:cannot \w+ .{1,200}|\S{1,200}): (?:no such file or directory|permission denied)",
    r"curl: \(\d+\)|traceback \(most recent call last\)|exception in thread \"",
    # HTTP.
    r"(?:http(?:/[\d.]+| error| status)?|status(?: code)?):? [45]\d\d\b",
    r"[45]\d\d:? (?:(?:client|server) error|bad (?:request|gateway)|unauthorized|forbidden|not found"
    r"|too many requests|internal server|service unavailable|gateway time)",
)
_CHINESE_FAILURE_PREFIXES = (
    r"[\[【]?(?:错误|錯誤|异常|失败|失敗|出错|报错)(?:[:：\]】!！了]|$)",
    r"(?:抱歉[，,]?)?(?:(?:发生|出现)了?(?:未知)?(?:错误|异常)|权限不足|参数错误)",
    r"(?:抱歉[，,]?)?无法(?:连接|获取|找到|打开|读取|访问|解析|执行|完成)",
    # "<operation> failed:", unless it is negated ("没有失败").
    r"(?:(?![无没未不])[\w ]){0,24}(?:失败|失敗|出错|(?:请求|连接|执行|调用)(?:超时|异常)|发生(?:错误|异常))"
    r"了?(?:[:：，,。!！]|$)",
    r"(?:文件|目录|路径|工具) ?\S{0,200} ?不存在",
)
# These four patterns are matched against lowercased text, which is faster than `re.IGNORECASE`.
_FAILURE_PREFIX = re.compile("|".join(_FAILURE_PREFIXES))
_CHINESE_FAILURE_PREFIX = re.compile("|".join(_CHINESE_FAILURE_PREFIXES))
_FAILURE_KEYWORD = re.compile(
    r"error|exceptions?\b|fail|not found|not exist|no such|denied|refused|reject|invalid|unable|cannot|can't|could not"
    r"|couldn't|timed out|timeout|unavailable|not available|unauthori|forbidden|exceeded|disk full|no space|try again"
    r"|cancel|abort|not recogni|not support|unsupported|not allowed|is required|unsuccessful"
    r"|错误|失败|异常|超时|无法|不存在|未找到|找不到|无效|拒绝|[未不]成功"
)
_SUCCESS_INDICATOR = re.compile(
    r"\b(?:no|0|zero|without) (?:errors?|failures?|failed)|\bsuccess|(?<![未不])成功|[无没]有?(?:错误|异常)|^\S+:\d+:"
)
_EXCEPTION_LINE = re.compile(
    r"(?:Uncaught |#<)?(?:\w+(?:\.|::))*(?:[A-Z]\w*)?(?:Error|Exception)(?::\s|\(['\")]| \[\w+\]:|$)"
)
_EXIT_CODE_LINE = re.compile(
    r"""^[\[(<]?(?:(?:the\ )?(?:process|command|script|program)\ )?(?:(?:exited|finished|failed|completed)\ with\ )?
    (?:(?:exit|return)[\ _]?(?:code|status)|(?<=exited\ with\ )(?:code|status))(?::\ ?|[\ =>])(-?\d{1,10})
    (?:[\]).]{0,2}|</\w+>|\ \([\w\ ]+\))\r?$""",
    re.VERBOSE | re.MULTILINE,
)
_STYLING = re.compile(r"\x1b\[[\d;]*m|\*\*")
_ERROR_LOG_LEVEL = re.compile(r"\[?(?:ERROR|FATAL)\b")
_TIMESTAMP = re.compile(r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} +\d+ )?\d\d:\d\d:\d\d")
_RETRY_SUFFIXES = ("Fix the errors and try again.", "Please fix your mistakes.")
# Codex embeds a JSON object with each command's result in the output of the script that ran the command.
_CODEX_EXIT_CODE = re.compile(r'\{"chunk_id":[^{}]{0,200}?"exit_code": ?(-?\d{1,10})')


def classify_exit_code(head: str, tail: str) -> ToolStatus | None:
    """Classify a result by the exit code line that a shell tool adds before or after the command's output.

    `head` and `tail` are the two ends of the result. Return None if neither contains an exit code.
    """
    if head.startswith("Script completed") and (exit_codes := _CODEX_EXIT_CODE.findall(head + tail)):
        return ToolStatus.ERROR if any(map(int, exit_codes)) else ToolStatus.OK
    head, tail = head.lower(), tail.lower()
    if "exit" in head or "return" in head:
        header = "\n".join(head.partition("\noutput:")[0].split("\n", 4)[:4])
        if match := _EXIT_CODE_LINE.search(header):
            return ToolStatus.ERROR if int(match[1]) else ToolStatus.OK
    if "exit" in tail or "return" in tail:
        footer = "\n".join(tail.rsplit("\n", 4)[-4:])
        if exit_codes := _EXIT_CODE_LINE.findall(footer):
            return ToolStatus.ERROR if int(exit_codes[-1]) else ToolStatus.OK
    return None


def classify_result_text(head: str, tail: str, *, reads_content: bool, runs_commands: bool) -> ToolStatus | None:
    """Classify a result by its two ends, `head` and `tail`. Return None if they show no sign of failure.

    `reads_content` means that the tool returns external text, such as a file or a web page. `runs_commands` means that
    it executes commands or code.
    """
    first_line, _, remainder = head.partition("\n")
    first_line = _STYLING.sub("", first_line).strip()
    if tail.endswith(_RETRY_SUFFIXES):
        return ToolStatus.ERROR
    if _ERROR_LOG_LEVEL.match(first_line):
        # A single line is the tool's own error message. Several lines may equally be a log that it returned.
        if remainder:
            return ToolStatus.UNKNOWN
        if not _TIMESTAMP.search(first_line):
            return ToolStatus.ERROR
    lowercase_line = first_line.lower()
    if (
        _FAILURE_PREFIX.match(lowercase_line)
        or (("Error" in first_line or "Exception" in first_line) and _EXCEPTION_LINE.match(first_line))
        or (not first_line.isascii() and _CHINESE_FAILURE_PREFIX.match(lowercase_line))
    ):
        # A file or a web page can itself start with such a line, and then more lines follow.
        return ToolStatus.UNKNOWN if reads_content and remainder.count("\n") > 1 else ToolStatus.ERROR
    if not remainder:
        is_ambiguous = (
            len(first_line) < MAX_EDGE_CHARACTERS // 2
            and _FAILURE_KEYWORD.search(lowercase_line)
            and not _SUCCESS_INDICATOR.search(lowercase_line)
        )
        return ToolStatus.UNKNOWN if is_ambiguous and not _TIMESTAMP.match(first_line) else None
    if not reads_content and '  File "' in tail and _EXCEPTION_LINE.match(tail.rpartition("\n")[2]):
        # The result ends with a Python traceback.
        if runs_commands:
            return ToolStatus.ERROR
        return None if _TIMESTAMP.match(first_line) else ToolStatus.UNKNOWN
    return None
