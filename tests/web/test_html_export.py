import base64

import pytest

from agenttrace.errors import AgentTraceError
from agenttrace.storage import lookups
from agenttrace.storage.store import Store
from agenttrace.web.html_export import write_html_export
from tests.support.harness import API_KEY


def export_html(harness, exchange, path):
    write_html_export(Store(harness.settings), harness.get_call_row(exchange)["session_id"], path)
    return path.read_text("utf-8")


def test_html_export_stores_history_once(harness, tmp_path):
    def export_session(step_count):
        tools = [{"type": "function", "function": {"name": "read", "description": "DEFINITION " * 50}}]
        chat = harness.start_chat(f"Read {step_count} files.", "INSTRUCTIONS " * 50, {"tools": tools})
        exchanges = [
            chat.call_tool("read", f"line of file {index}\n" * 20, path=str(index)) for index in range(step_count)
        ]
        return export_html(harness, exchanges[0], tmp_path / "new" / "page.html")

    small, medium, large = map(export_session, (2, 12, 42))
    assert large.count("INSTRUCTIONS " * 50) == large.count("DEFINITION " * 50) == 1
    assert (len(large) - len(small)) / 40 < 1.1 * (len(medium) - len(small)) / 10


def test_html_export_contains_one_session_without_secrets(harness, tmp_path):
    harness.start_chat("Another matter entirely.").add_reply("Yes.")
    exchange = harness.start_chat("Write to ana@example.com </script><!--").add_reply("I copied bo@example.com.")
    text = export_html(harness, exchange, tmp_path / "page.html")
    sealed = base64.b64encode(lookups.load_payload(harness.db, exchange.id)[0].sealed).decode()
    assert "I copied [redacted:email:" in text
    assert not any(secret in text for secret in ("ana@", "bo@", API_KEY, sealed, "Another matter", str(tmp_path)))
    assert text.count("</script>") == 3
    assert "default-src 'none'" in text and "connect-src" not in text and "unsafe-" not in text


def test_html_export_raises_when_file_is_not_writable(harness, tmp_path):
    (tmp_path / "a file").touch()
    with pytest.raises(AgentTraceError, match="Cannot write"):
        export_html(harness, harness.start_chat("Hello").add_reply("Hi."), tmp_path / "a file" / "page.html")
