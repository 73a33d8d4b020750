"""Patterns for the values that may differ between a recording and its replay.

Each pattern requires a label or a client's output format that proves the value to be about the environment. A generic
label such as `pid`, `latency_ms` or `Date` proves nothing, because task data has it too.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from agenttrace.replay.matching.bindings import BindingKind

# Coding agents inject their own context into messages with the user role.
_INJECTED_TAGS = (
    "system-reminder|environment_context|environment_details|session_context|user_instructions"
    "|task-notification|subagent_notification"
)
_INJECTED_ELEMENT = re.compile(rf"(?s)<({_INJECTED_TAGS})>.*?(?:</\1>|\Z)")
_INJECTED_PREFIXES = ("# AGENTS.md instructions for ", "This is the Gemini CLI. We are setting up the context")


def split_user_text(text: str) -> tuple[list[str], list[str]]:
    """Split the text of a user message into the segments that the user wrote and those that the client injected."""
    if text.startswith(_INJECTED_PREFIXES):
        return [], [text]
    user_segments = []
    injected_segments = []
    offset = 0
    for match in _INJECTED_ELEMENT.finditer(text) if "</" in text else ():
        if match[0].endswith(f"</{match[1]}>"):
            user_segments.append(text[offset : match.start()])
            injected_segments.append(match[0])
            offset = match.end()
    return [*user_segments, text[offset:]], injected_segments


_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PATH_CHAR = r"""[^\s/\\<>"'`,;:()\[\]*]"""
_PATH_ROOT = r"(?:/|\b[A-Za-z]:[\\/])"
_PATH_START = rf"(?<![\w./:<~*-]){_PATH_ROOT}{_PATH_CHAR}+"
_SPACED_SEGMENT = rf"{_PATH_CHAR}+(?:(?<!\.) {_PATH_CHAR}+){{0,2}}"
PATH_PATTERN = re.compile(rf"{_PATH_START}(?:[\\/]{_PATH_CHAR}+)*(?<!\.)")
PATH_SUFFIX_PATTERN = re.compile(rf"(?:[\\/]{_PATH_CHAR}+)*(?<!\.)")

LABELLED_DIRECTORY_PATTERN = re.compile(
    r"(?im)(?:\b(?:working|current|project(?:'s)?|home|temp|temporary|scratchpad|root) (?:dir|folder|root|path)"
    r"|\b(?:cwd|pwd|workdir|workspace|repository root|repo root)|\b(?:work|working|running|you are) in\b"
    r"|AGENTS\.md instructions for)[^\n/\\.]{0,30}?(?:\n *- )?(?P<value>"
    # A path may contain spaces only if a quote, a tag or the end of the line delimits it.
    rf"""(?:(?<=: )|(?<=[>"'`])|(?<=- )|(?<=for )){_PATH_ROOT}{_SPACED_SEGMENT}(?:[\\/]{_SPACED_SEGMENT})*"""
    r"""(?<!\.)(?=$|[<"'`])"""
    rf"|{PATH_PATTERN.pattern})"
)
HOME_OR_TEMP_DIRECTORY_PATTERN = re.compile(
    r"/root|(?:/home|/Users|[A-Za-z]:\\Users)[\\/][^\\/]+|(?:/private)?(?:/tmp|/var/tmp|/var/folders)(?:/.*)?"
    r"|.*\\AppData\\Local\\Temp(?:\\.*)?"
)
CLIENT_PATH_SUFFIX_PATTERN = re.compile(
    r"(?<=.)[\\/](?:\.(?:claude|codex|gemini|opencode|agents|config|local|cache)|node_modules)\b.*"
)
"""The part of a path below a home directory or below the client's installation prefix."""
RUN_ID_PATTERN = re.compile(
    r"(?i)(?:(?<![a-z] )|(?<=\bthe )|(?<=\byour )|(?<=\bthis )|(?<=\bcurrent ))"
    r"\b(?:run|session|trace|invocation|correlation)[ _-]?id(?: is)?\W{1,4}"
    r"(?P<value>(?=[a-z_-]{0,63}\d)[\w-]{6,64})(?![\w-])"
)
PATH_UUID_PATTERN = re.compile(
    rf"(?:/tmp|/var/folders|\\Temp|[\\/]\.(?:claude|codex|gemini))(?:[\\/]{_PATH_CHAR}{{1,255}}){{0,8}}?"
    rf"[\\/](?P<value>{_UUID})"
)
"""A client's session id in the path of its temporary or state directory."""

# Codex reports a command as text or as JSON, which may be nested in a JSON string.
_QUOTE = r'\\*"'
_CODEX_RESULT = rf"{_QUOTE}wall_time_seconds{_QUOTE}: ?"
_NUMBER = r"\d[\d.]{0,30}(?:e-?\d+)?"

LABELLED_ID_PATTERNS = (
    (
        BindingKind.PROCESS_ID,
        re.compile(
            r"(?:\bPGID|\bBackground PIDs?|Process running with session ID"
            r"|(?i:\b(?:process|server|daemon|started|spawned|background)\W{1,3}(?:with )?pid)"
            rf"|{_CODEX_RESULT}{_NUMBER}, ?{_QUOTE}session_id)\W{{1,5}}(?P<value>\d+)(?![\w-])"
        ),
    ),
    (
        BindingKind.CHUNK_ID,
        re.compile(
            rf"(?:^Chunk ID: (?=\w{{6}}$)|chunk_id{_QUOTE}: ?{_QUOTE}(?=\w+{_QUOTE}, ?{_CODEX_RESULT}))"
            r"(?P<value>[0-9a-f]{6,})"
        ),
    ),
    # The path depth is limited to avoid quadratic time: a match attempt can start at every slash in a long line.
    (
        BindingKind.TEMP_DIRECTORY,
        re.compile(rf"(?P<value>{_PATH_START}(?:[\\/]{_PATH_CHAR}+){{0,20}}(?<=/{_UUID}))/tasks/"),
    ),
    (
        BindingKind.AGENT_ID,
        re.compile(
            rf"(?:\bagentId: (?=\w+ \()|<task-id>|\{{{_QUOTE}agent_id{_QUOTE}: ?{_QUOTE}"
            rf"(?={_UUID}{_QUOTE}(?:\}}|, ?{_QUOTE}nickname)))(?P<value>{_UUID}|(?=\d*[a-z])[0-9a-z]{{7,}})\b"
        ),
    ),
    (BindingKind.AGENT_ID, re.compile(r"\b(?P<value>ses_[A-Za-z0-9]{20,})")),
    (BindingKind.PROCESS_ID, re.compile(r"in background with ID: (?P<value>\w+)")),
)
"""Ids that may differ in context and in tool results. A later reply may refer to them, so replies are rewritten."""

NOISE_PATTERNS = (
    (
        BindingKind.DURATION,
        re.compile(
            rf"(?:{_CODEX_RESULT}|\bWall time:? (?={_NUMBER} seconds)|<duration_ms>|^duration_ms: (?=\d+</usage>))"
            rf"(?P<value>{_NUMBER})"
        ),
    ),
    (
        BindingKind.DURATION,
        re.compile(r"\b(?:passed|failed|skipped|errors?|warnings?|tests?) in (?P<value>\d+\.\d+)s\b"),
    ),
    # The reports of `go test`, Cargo and Jest.
    (
        BindingKind.DURATION,
        re.compile(
            r"(?:--- (?:PASS|FAIL|SKIP): \S{1,200} \(|\b(?:ok  |FAIL)\t\S{1,200}\t"
            r"|(?:target\(s\)|filtered out; finished) in "
            r"|\bTime: {8})(?P<value>\d+(?:\.\d+)?(?: s, estimated \d+)?) ?s\b"
        ),
    ),
    (BindingKind.TOKEN_COUNT, re.compile(r"(?i)original[ _]token[ _]count\W{1,5}(?P<value>\d+)")),
)
"""Values that may differ in context and in tool results, and are never rewritten in replies."""

MACHINE_INFO_PATTERNS = (
    (
        BindingKind.MACHINE,
        re.compile(r"(?m)^[ -]*(?:OS Version|Platform|Shell): (?P<value>(?i:linux|darwin|win|\w*sh\b).*)"),
    ),
    (BindingKind.MACHINE, re.compile(r"(?:<(?:shell|timezone)>|My operating system is: )(?P<value>[\w/+-]+)")),
    (BindingKind.CLIENT_BUILD, re.compile(r"x-anthropic-billing-header: cc_version=[\d.]+\.(?P<value>\w+);")),
)
"""Values that may differ only in context, and are never rewritten in replies."""

MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6}\b|星期.)"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?(?:Z|[+-]\d\d:?\d\d| [A-Z]{3,4}\b)?"
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d{{4}}年\d\d?月\d\d?日"
    rf"|{MONTH} +\d\d?(?:st|nd|rd|th)?,? \d{{4}}|(?:\d\d? )?{MONTH},? \d{{4}}"
)
TIMESTAMP_PATTERN = re.compile(
    rf"(?<![A-Za-z0-9/\\_-])(?:(?:{_WEEKDAY},? )?(?P<day>{_DATE})(?:(?:T|,? (?:at )?)(?P<time>{_TIME}))?"
    rf"(?:,? ?[(（]?{_WEEKDAY})?|{_TIME})"
)
_CURRENT_DATE_LABEL = re.compile(
    r"(?i)(?:\b(?:today'?s?[ _]date|today is|(?<![a-z] )today|date today"
    r"|(?:current|system)[ _-]?(?:utc |local )?(?:date|time|day|month)(?:time|stamp|\W?time| and time)?)"
    r"(?: today)?(?: is)?|(?:今天|今日|当前|现在)的?(?:日期|时间)?[是为]?)\W{0,6}\Z"
)
_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%B %d, %Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y", "%Y年%m月%d日")


def is_current_timestamp(
    old: re.Match[str], new: re.Match[str], recorded_text: str, recorded_at: float, requested_at: float
) -> bool:
    """Return whether two matches of `TIMESTAMP_PATTERN` differ only in the dates on which their requests were sent.

    A date needs a label such as "Today's date is", or must agree with the clock and be the only date in
    `recorded_text`, unlike the date of an invoice that also has a due date. The time of day must be equal even if it
    agrees with the clock, because a reply such as "the shop is open" depends on it without quoting it.
    """
    if not (old["day"] and new["day"]) or old["time"] != new["time"]:
        return False
    preceding_text = old.string[max(old.start() - 50, 0) : old.start()].rpartition("\n")[2]
    if _CURRENT_DATE_LABEL.search(preceding_text):
        return True
    agrees_with_clock = _is_date_of(old["day"], recorded_at) and _is_date_of(new["day"], requested_at)
    return agrees_with_clock and _count_distinct_dates(recorded_text) <= 1


@lru_cache(maxsize=16)
def _count_distinct_dates(text: str) -> int:
    """Count the dates in `text` that have a day of the month, unlike a knowledge cutoff such as "June 2024"."""
    return len({parse_date(match["day"]) for match in TIMESTAMP_PATTERN.finditer(text) if match["day"]} - {None})


def _is_date_of(text: str, timestamp: float) -> bool:
    """Return whether `text` is the local or the UTC date at `timestamp`."""
    date = parse_date(text)
    return date is not None and any(
        datetime.fromtimestamp(timestamp, zone).date() == date.date() for zone in (None, UTC)
    )


def iter_date_variants(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Yield the dates `old` and `new` in each common format, because a model may reformat a date in its reply."""
    if (old_date := parse_date(old)) and (new_date := parse_date(new)):
        for date_format in (*_DATE_FORMATS, "%A, %B %d, %Y", "%A, %d %B %Y"):
            old_text, new_text = old_date.strftime(date_format), new_date.strftime(date_format)
            yield old_text, new_text
            if "%Y-" not in date_format:
                yield _strip_zero_padding(old_text), _strip_zero_padding(new_text)


def slugify_directory(directory: str) -> str:
    """Return the name that Claude Code derives from a working directory for its per-project directories."""
    return re.sub(r"[^A-Za-z0-9]", "-", directory)


def _strip_zero_padding(text: str) -> str:
    return re.sub(r"(?<!\d)0", "", text)


@lru_cache(maxsize=1024)
def parse_date(text: str) -> datetime | None:
    """Parse `text`. Return None if its format is unknown or its year is not after 1970."""
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            date = datetime.strptime(text, date_format)
            return date if date.year > 1970 else None
    return None
