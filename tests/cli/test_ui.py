import http.client
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit


def test_ui_prints_url_checks_access_and_exits_on_sigterm(tmp_path):
    command = [sys.executable, "-m", "agenttrace", "ui", "--data", str(tmp_path / "new"), "--port", "0", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            token = url.partition("token=")[2]
            authorization = {"Authorization": f"Bearer {token}"}

            def get_status(headers, path="/_agenttrace/api/sessions"):
                with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
                    connection.request("GET", path, headers=headers)
                    return connection.getresponse().status

            assert (get_status({}), get_status(authorization), get_status({}, "/")) == (401, 200, 307)
            assert get_status(authorization | {"Host": "localhost.example.com"}) == 403
            assert get_status(authorization | {"Origin": "http://localhost.example.com"}) == 403
            assert get_status({"Host": "example.com"}, "/_agenttrace/ui/") == 403
        finally:
            process.terminate()
        assert process.wait() == 0
        assert token not in process.stderr.read()
