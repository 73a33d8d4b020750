"""Records and replays a resumable upload by the google-genai SDK."""

import pytest

from tests.frameworks.test_frameworks import API_KEY_VARIABLES, PYTHON_PATH
from tests.support.mock_provider import MockProvider, build_json_response
from tests.support.workspace import Workspace

UPLOAD_SCRIPT = """
import asyncio, io
from google import genai

client = genai.Client()
config = {"mime_type": "application/pdf"}
print(client.files.upload(file=io.BytesIO(b"\\xff first"), config=config).name)
print(asyncio.run(client.aio.files.upload(file=io.BytesIO(b"\\xff second"), config=config)).name)
"""


@pytest.mark.parametrize("options", [[], ["--intercept"]])
def test_upload_is_recorded_and_replayed_without_provider(tmp_path, options):
    command = ["--", PYTHON_PATH, "-c", UPLOAD_SCRIPT]
    with MockProvider() as provider:
        for name in ("first", "second"):
            url = f"{provider.url}/gemini/upload/v1/files?upload_id={name}&upload_protocol=resumable"
            provider.enqueue_responses(
                build_json_response({}, headers=[("X-Goog-Upload-URL", url)]),
                build_json_response({"file": {"name": name}}, headers=[("X-Goog-Upload-Status", "final")]),
            )
        workspace = Workspace(tmp_path, provider)
        recorded = workspace.run_cli("run", *options, *command, env=API_KEY_VARIABLES)
        assert (recorded.returncode, recorded.stdout) == (0, "first\nsecond\n"), recorded.stderr
        assert len(workspace.list_rows()) == 4
        replayed = workspace.run_cli("replay", "last", *command)
        assert (replayed.returncode, replayed.stdout) == (0, recorded.stdout), replayed.stderr
        assert len(provider.received_requests) == 4
