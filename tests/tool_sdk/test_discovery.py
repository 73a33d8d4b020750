"""Finding the proxy through marker files and the environments of ancestor processes."""

import os
import subprocess

import pytest

from agenttrace.tool_sdk import discovery


def test_marker_is_ignored_when_stale_or_in_shared_directory(tmp_path, monkeypatch):
    directory = tmp_path / "markers"
    monkeypatch.setattr(discovery, "_MARKER_DIRECTORY_TEMPLATE", str(directory))
    monkeypatch.setattr(discovery, "_list_ancestors", lambda: [(os.getpid(), None)])
    with discovery.advertise_proxy("http://127.0.0.1:1", False), discovery.advertise_proxy("http://127.0.0.1:2", True):
        assert discovery.find_proxy_in_ancestors() == ("http://127.0.0.1:2", True)
        markers = {path: path.read_bytes() for path in directory.iterdir()}
        directory.chmod(0o777)
        assert discovery.find_proxy_in_ancestors() is None
        directory.chmod(0o700)
    assert not list(directory.iterdir())
    for path, content in markers.items():
        path.write_bytes(content)
    assert discovery.find_proxy_in_ancestors() is None


@pytest.mark.skipif(not os.path.exists("/bin/ps"), reason="requires ps")
def test_read_process_from_ps_returns_environment_without_arguments():
    command = ["/bin/sh", "-c", "echo; read line", "AGENTTRACE_REPLAYING=1"]
    variables = {"AGENTTRACE_URL": "http://127.0.0.1:1"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables) as process:
        process.stdout.readline()
        parent_pid, user_id, environment = discovery._read_process_from_ps(process.pid)
    assert (parent_pid, user_id) == (os.getpid(), os.getuid())
    assert discovery._parse_proxy_variables(environment) == ("http://127.0.0.1:1", False)
