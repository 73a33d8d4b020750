"""Selection of tool calls for the audit log, and extraction of their targets."""

import pytest

from agenttrace.analysis.sensitive_tools import SensitiveToolMatcher, extract_audit_target
from agenttrace.dialects.types import ToolCall
from agenttrace.settings.audit import AuditSettings

SENSITIVE_NAMES = (
    "sendEmail send_mail SendSMS gmail.send GMAIL_SEND_EMAIL mcp__x__delete_item refund issue_refund make_payment "
    "updateUser update_status delete_list find_and_delete slack-post-message cancel_order mcp__search__deleteIndex"
)
OTHER_NAMES = (
    "get_updates list_payments get_payment getRefundStatus refund_policy payload_size sender_info dropdown "
    "postgres_query mcp__send_grid__list_templates update_plan transfer_to_billing Read"
)


def test_matcher_selects_actions_with_default_patterns():
    matcher = SensitiveToolMatcher(AuditSettings())
    names = f"{SENSITIVE_NAMES} {OTHER_NAMES}".split()
    assert [name for name in names if ToolCall(name) in matcher] == SENSITIVE_NAMES.split()
    assert ToolCall("transfer_to_account", arguments={"amount": 5}) in matcher


def test_matcher_applies_configured_patterns():
    matcher = SensitiveToolMatcher(AuditSettings(tools=("get_secret", "mcp__bank__*", "发送"), ignore=("*_balance",)))
    names = ["getSecret", "mcp__bank__list", "发送邮件", "mcp__bank__get_balance", "send_mail"]
    assert [name for name in names if ToolCall(name) in matcher] == names[:3]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("send_mail", {"from": "me", "thread_id": "t1", "to": ["ann", "bob"]}, "ann, bob"),
        ("deleteOrder", {"userId": 7, "orderId": 12}, "12"),
        ("refund", {"request": {"charge_id": "ch_1"}}, "ch_1"),
        ("delete_file", {"path": "/srv/a.txt"}, "/srv/a.txt"),
        ("send", {"to": "everyone who asked about it"}, ""),
        ("send", "not JSON", ""),
    ],
)
def test_extract_audit_target_returns_recipient_id_or_resource(name, arguments, expected):
    assert extract_audit_target(ToolCall(name, arguments=arguments)) == expected
