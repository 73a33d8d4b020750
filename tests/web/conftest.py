import asyncio
import http.client
import json
import threading
from contextlib import closing

import pytest
from aiohttp import web

from agenttrace.storage.store import Store
from agenttrace.web.viewer import Viewer
from tests.support.harness import RecorderHarness


class ThreadedViewerServer:
    """Serves a viewer on a loopback socket, with the event loop on another thread."""

    def __init__(self, settings):
        self.viewer = Viewer(settings, Store(settings))
        self.token = self.viewer.create_sign_in_url("").partition("token=")[2]
        self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(self._start_server())
        self.thread = threading.Thread(target=self._loop.run_forever)
        self.thread.start()

    async def _start_server(self):
        async def handle_request(request):
            return await self.viewer.handle_request(request, request.rel_url.raw_path.removeprefix("/_agenttrace/"))

        self._handler = web.Server(handle_request)
        self._server = await self._loop.create_server(self._handler, "127.0.0.1", 0)

    def send_request(self, path, headers=None, method="GET"):
        with closing(http.client.HTTPConnection(*self._server.sockets[0].getsockname())) as connection:
            headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
            connection.request(method, f"/_agenttrace/{path}", headers=headers)
            response = connection.getresponse()
            response.body = response.read()
            return response

    def get_json(self, path):
        response = self.send_request(f"api/{path}")
        assert response.status == 200, response.body
        return json.loads(response.body)

    def close(self):
        asyncio.run_coroutine_threadsafe(self._handler.shutdown(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self.thread.join()
        self._server.close()
        self._loop.close()
        self.viewer.close()


@pytest.fixture
def harness(tmp_path):
    with RecorderHarness(tmp_path / "data") as harness:
        yield harness


@pytest.fixture
def server(harness):
    with closing(ThreadedViewerServer(harness.settings)) as server:
        yield server
