"""Replay of a request whose values are masked differently than in the recording."""

import json

import pytest

from tests.support.harness import RecorderHarness, build_completion
from tests.support.replay import build_chat_body, build_tool_messages, get_reply_text, record_exchanges

CARD_NUMBER, OTHER_CARD_NUMBER = "4111111111111111", "4242424242424242"
MASKED, UNMASKED = {}, {"unmasked": ["card"]}
PARTLY_MASKED = UNMASKED | {"patterns": {"digits": "4[0-9]{7}"}}


@pytest.mark.parametrize(("recorded", "current"), [(MASKED, UNMASKED), (UNMASKED, MASKED), (MASKED, PARTLY_MASKED)])
@pytest.mark.parametrize(
    "template",
    [
        "{DATE} card NUMBER, {DATE}\nand NUMBER",
        '{"card": NUMBER, "by": "ann@example.com"}',
        json.dumps('{"card":NUMBER}'),
    ],
    ids=["text", "number", "nested number"],
)
def test_replay_verifies_value_when_masking_and_date_have_changed(tmp_path, template, recorded, current):
    def build_body(date, number):
        text = template.replace("{DATE}", f"Today is {date}.").replace("NUMBER", number)
        return build_chat_body("Go", f"Today is {date}.\n{text}", *build_tool_messages("look", text))

    reply = build_completion(f"Card {CARD_NUMBER}")
    record_exchanges(tmp_path, (build_body("2026-03-01", CARD_NUMBER), reply), settings={"privacy": recorded})
    with RecorderHarness(tmp_path, replay="last", privacy=current) as harness:
        assert harness.send_request(build_body("2026-11-20", OTHER_CARD_NUMBER)).refusal_code
        assert get_reply_text(harness.send_request(build_body("2026-11-20", CARD_NUMBER))) == f"Card {CARD_NUMBER}"
