"""Replies in which the date or the directory cannot be substituted with certainty."""

import json
from datetime import UTC, datetime

import pytest

from agenttrace.recording.run_info import RunInfo
from tests.support.harness import RecorderHarness, build_completion, build_tool_call
from tests.support.replay import build_chat_body, get_reply_message, get_reply_text, record_exchanges, start_replay

DATES = "Today's date is 2026-03-01.", "Today's date is 2026-03-04."
NEXT_DAY = DATES[0], "Today's date is 2026-03-02."
SHORT_DIRECTORIES = "cwd: /app", "cwd: /srv/shop"
LONG_DIRECTORIES = "cwd: /usr/src/app", "cwd: /srv/shop"
HOME_DIRECTORIES = "cwd: /home/ann/shop", "cwd: /srv/shop"

# The system texts, the prompt, the recorded text or tool arguments, and the expected ones, or None for a miss.
CASES = [
    (DATES, "Go", {"check_in": "2026-03-01", "check_out": "2026-03-02"}, None),
    (NEXT_DAY, "Go", {"check_in": "2026-03-02"}, None),
    (DATES, "Go", "From March 1 to March 2.", None),
    (DATES, "Go", "It is Sunday.", None),
    (DATES, "Go", "Until 02/03/2026.", None),
    (DATES, "Stay until 2026-03-02", {"check_in": "2026-03-01", "check_out": "2026-03-02"}, None),
    (DATES, "Go", {"start": "2026-03-01", "end": "2029-03-01"}, None),
    (DATES, "Go", "From 2026-03-01 to the 2nd.", None),
    (DATES, "Go", "From 2026-03-01 to Monday.", None),
    (DATES, "Go", "Abreise am 2. Januar.", None),
    (DATES, "Go", "Du 2026-03-01 au 2 mars 2026.", None),
    (DATES, "Book 2026-04-09", "Booked April 9.", "Booked April 9."),
    (DATES, "Go", {"date": "2026-03-01"}, {"date": "2026-03-04"}),
    (SHORT_DIRECTORIES, "Go", {"path": "/app/main.py", "content": '@app.get("/app/login")'}, None),
    (SHORT_DIRECTORIES, "Go", 'Add @app.get("/app/login").', None),
    (SHORT_DIRECTORIES, "Go", "Open /app/login in the browser.", None),
    (SHORT_DIRECTORIES, "Go", {"route": "/app/login"}, None),
    (SHORT_DIRECTORIES, "Go", {"command": "grep /app/login routes.py"}, None),
    (SHORT_DIRECTORIES, "Go", {"command": "grep -A 3 /app/login routes.py"}, None),
    (SHORT_DIRECTORIES, "Go", {"method": "GET", "path": "/app/login"}, None),
    (SHORT_DIRECTORIES, "Go", "Open /app/main.js in the browser.", None),
    (SHORT_DIRECTORIES, "Go", "I updated `/app/main.py`.", "I updated `/srv/shop/main.py`."),
    (SHORT_DIRECTORIES, "Go", {"command": "grep -rn 'a b' /app/src"}, {"command": "grep -rn 'a b' /srv/shop/src"}),
    (SHORT_DIRECTORIES, "Go", {"command": "uv run pytest -q /app"}, {"command": "uv run pytest -q /srv/shop"}),
    (LONG_DIRECTORIES, "Go", {"path": "Dockerfile", "content": "WORKDIR /usr/src/app"}, None),
    (SHORT_DIRECTORIES, "Go", {"path": "/app/main.py"}, {"path": "/srv/shop/main.py"}),
    (SHORT_DIRECTORIES, "Go", {"command": "cd /app && cat /app/a"}, {"command": "cd /srv/shop && cat /srv/shop/a"}),
    (HOME_DIRECTORIES, "Go", {"content": 'open("/home/ann/shop/a")'}, {"content": 'open("/srv/shop/a")'}),
]


@pytest.fixture(scope="module")
def replay_harness(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("data")
    with RecorderHarness(data_directory, RunInfo()) as harness:
        for index, (systems, prompt, reply, _) in enumerate(CASES):
            completion = build_completion(reply if isinstance(reply, str) else build_tool_call("act", **reply))
            harness.send_request(build_chat_body(prompt, systems[0]), completion, path=f"/{index}/chat/completions")
    with start_replay(data_directory) as harness:
        yield harness


@pytest.mark.parametrize("index", range(len(CASES)))
def test_replay_rewrites_reply_only_where_value_is_certain(replay_harness, index):
    systems, prompt, _, expected = CASES[index]
    path = f"/{index}/chat/completions"
    message = get_reply_message(replay_harness.send_request(build_chat_body(prompt, systems[1]), path=path))
    if expected is None:
        assert message is None
        # The miss has not consumed the call.
        assert replay_harness.send_request(build_chat_body(prompt, systems[0]), path=path).status == 200
    elif isinstance(expected, str):
        assert message["content"] == expected
    else:
        assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == expected


def test_time_of_day_may_differ_when_declared_volatile(tmp_path):
    old, new = (build_chat_body("Go", f"Current time: {time}") for time in ("2026-03-01T09:15Z", "2026-03-04T17:40Z"))
    record_exchanges(tmp_path, (old, build_completion("Done.")))
    with start_replay(tmp_path, volatile_patterns=["Current time: (?P<value>.*)"]) as harness:
        assert get_reply_text(harness.send_request(new)) == "Done."


RECORDED_AT = 1_772_366_400  # Noon UTC.
DAY_SECONDS = 86_400


@pytest.mark.parametrize(
    ("template", "recorded_offset", "elapsed_seconds", "expected"),
    [
        ("Date: %Y-%m-%d", 0, 3 * DAY_SECONDS, "Open."),
        ("Date: %Y-%m-%d", -DAY_SECONDS, 0, None),
        ("Knowledge cutoff: June 2024\nDate: %Y-%m-%d", 0, 3 * DAY_SECONDS, "Open."),
        ("Invoice 7\nDate: %Y-%m-%d\nDue: 2026-03-02", 0, 3 * DAY_SECONDS, None),
        ("Current time: %Y-%m-%dT%H:%M:%SZ", 0, 11 * 3600, None),
        ("Expires at %Y-%m-%d %H:%M", 240, 3 * DAY_SECONDS, None),
    ],
)
def test_only_date_may_follow_clock(tmp_path, template, recorded_offset, elapsed_seconds, expected):
    def build_body(timestamp):
        return build_chat_body("Is it open?", datetime.fromtimestamp(timestamp, UTC).strftime(template))

    exchange = build_body(RECORDED_AT + recorded_offset), build_completion("Open.")
    record_exchanges(tmp_path, exchange, started_at=RECORDED_AT)
    replayed_at = RECORDED_AT + elapsed_seconds
    with start_replay(tmp_path) as harness:
        assert get_reply_text(harness.send_request(build_body(replayed_at), started_at=replayed_at)) == expected
