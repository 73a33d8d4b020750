import gzip
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

import agenttrace.web
from agenttrace.storage.backends.sqlite import SqliteDatabase
from agenttrace.storage.store import Store
from agenttrace.storage.tables import audit
from agenttrace.web.viewer import Viewer
from tests.support.harness import RecorderHarness
from tests.web.conftest import ThreadedViewerServer

STATIC_DIRECTORY = Path(agenttrace.web.__file__).parent / "static"


def test_api_requires_token_on_every_path(harness, server):
    exchange = harness.start_chat("The secret plan").add_reply("Noted.")
    harness.flush()
    paths = ["sessions", "sessions/last", "sessions/last/growth", "sessions/last/steps/1", f"calls/{exchange.id}"]
    paths += [f"calls/{exchange.id}/context", "compare?a=last&b=last", "search?q=plan", "stats?by=model", "audit"]
    for path in [*paths, "audit/verify", "store"]:
        for authorization in (None, "Bearer ", "Bearer wrong", "Bearer é", server.token):
            response = server.send_request(f"api/{path}", {"Authorization": authorization} if authorization else {})
            assert (response.status, json.loads(response.body)["error"]["code"]) == (401, "token_required")
        assert server.send_request(f"api/{path}").status == 200
    assert server.send_request(f"api/sessions?token={server.token}", {}).status == 401


def test_token_is_random_when_not_configured(harness):
    def create_url(**overrides):
        viewer = Viewer(replace(harness.settings, **overrides), Store(harness.settings))
        return viewer.create_sign_in_url("http://127.0.0.1:8484/")

    assert create_url(token="a b&c") == "http://127.0.0.1:8484/_agenttrace/ui/#token=a%20b%26c"
    assert create_url() != create_url()


def test_sign_in_is_logged_once(harness, server):
    assert server.send_request("api/sign-in", {}, "POST").status == 401
    assert audit.list_entries(harness.db, 10) == []
    for _ in range(3):
        server.get_json("sessions")
    entries = server.get_json("audit")["entries"]
    assert [(entry["action"], entry["actor"]) for entry in entries] == [("sign_in", "127.0.0.1")]
    assert server.send_request("api/sign-in", method="POST").status == 200
    first = server.get_json("audit?limit=1")
    assert [entry["number"] for entry in first["entries"]] == [2]
    assert [entry["number"] for entry in server.get_json(f"audit?before={first['next']}")["entries"]] == [1]
    assert server.get_json("audit/verify")["ok"]


def test_single_use_url_signs_in_once(server):
    token = server.viewer.create_sign_in_url("", single_use=True).partition("token=")[2]
    headers = {"Authorization": f"Bearer {token}"}
    assert server.send_request("api/sessions", headers).status == 401
    assert json.loads(server.send_request("api/sign-in", headers, "POST").body) == {"token": server.token}
    assert server.send_request("api/sign-in", headers, "POST").status == 401


def test_page_has_no_token_and_strict_content_security_policy(server):
    response = server.send_request("ui/", {})
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert policy != server.send_request("ui/", {}).headers["Content-Security-Policy"]
    assert response.headers["Referrer-Policy"] == "no-referrer"
    assert server.token.encode() not in response.body
    assert server.send_request("ui", {}).headers["Location"] == "ui/"
    assert server.send_request("ui/main.js", {}).body == (STATIC_DIRECTORY / "main.js").read_bytes()


def test_import_map_contains_every_imported_module(server):
    import_map = re.search(rb'"importmap" nonce="\w+">(.*?)</script>', server.send_request("ui/").body)[1]
    imports = json.loads(import_map)["imports"]
    sources = [path.read_text() for path in STATIC_DIRECTORY.rglob("*.js")]
    expected = {name for source in sources for name in re.findall(r'\} ?from ?"(.+?)"', source)}
    assert len(expected) > 20 and expected <= imports.keys()


def test_invalid_request_returns_error_message(harness, server):
    harness.start_chat("Hello").add_reply("Hi.")
    harness.flush()
    missing = ["ui/../viewer.py", "ui/%2e%2e/page.py", "other", "api/", "api/sessions/nothing", "api/calls/0a"]
    missing += ["api/sessions/last/steps/2", f"api/sessions/last/steps/{10**30}", "api/sessions/%00%ff"]
    invalid = [
        "sessions?limit=0",
        "sessions?limit=x",
        "sessions?since=soon",
        "sessions?status=x",
        "sessions?after=nan_1",
        "sessions?user=%00",
        "stats",
        "stats?by=colour",
        "search?q=%20",
        "compare?a=last",
        f"audit?before={2**64}",
    ]
    for path, status in [*((path, 404) for path in missing), *((f"api/{path}", 400) for path in invalid)]:
        response = server.send_request(path)
        assert response.status == status, path
        assert json.loads(response.body)["error"]["message"]
    assert server.send_request("api/sessions", method="DELETE").status == 405


@pytest.mark.sqlite_only
def test_queries_do_not_run_on_event_loop(server, monkeypatch):
    threads, query = set(), SqliteDatabase.query

    def record_thread(*arguments):
        threads.add(threading.current_thread())
        return query(*arguments)

    monkeypatch.setattr(SqliteDatabase, "query", record_thread)
    server.get_json("sessions")
    server.get_json("stats?by=day")
    assert threads and server.thread not in threads


def test_close_does_not_wait_for_running_query(server, monkeypatch):
    started, released = threading.Event(), threading.Event()
    monkeypatch.setattr("agenttrace.web.api.compute_stats", lambda *_: started.set() or released.wait())
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(server.get_json, "stats?by=day")
        started.wait()
        server.viewer.close()
        released.set()
        assert future.result() == {"groups": True}


def test_large_response_is_compressed_when_client_accepts_gzip(harness, server):
    exchange = harness.start_chat("word " * 20_000).add_reply("Long.")
    harness.flush()
    headers = {"Authorization": f"Bearer {server.token}", "Accept-Encoding": "gzip"}
    response = server.send_request(f"api/calls/{exchange.id}", headers)
    assert json.loads(gzip.decompress(response.body)) == server.get_json(f"calls/{exchange.id}")


@pytest.mark.sqlite_only
def test_viewer_works_when_store_is_read_only(tmp_path, monkeypatch, capsys):
    with RecorderHarness(tmp_path / "a backup?") as harness:
        harness.start_chat("Hello.").add_reply("Hi.")
    harness.db.close()
    files = set(harness.settings.data_directory.iterdir())
    monkeypatch.setattr("os.access", lambda *_: False)  # File permissions would not stop root from writing.
    with closing(ThreadedViewerServer(harness.settings)) as server:
        assert server.send_request("api/sign-in", method="POST").status == 200
        assert len(server.get_json("sessions")["sessions"]) == len(server.get_json("search?q=hello")["hits"]) == 1
        assert set(harness.settings.data_directory.iterdir()) == files
    assert capsys.readouterr().err.count("This sign-in is not in the audit log") == 1
