"""Handles the viewer's HTTP requests. The server that mounts it must check `Host` and `Origin` first.

It may share an event loop with proxied traffic, so file reads, queries and JSON encoding run on other threads.
"""

import asyncio
import gzip
import hmac
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from aiohttp import web

from agenttrace.errors import AgentTraceError
from agenttrace.settings import Settings
from agenttrace.storage.backends.base import StoreUnavailableError
from agenttrace.storage.store import Store
from agenttrace.utils import jsonio
from agenttrace.web import page
from agenttrace.web.errors import NotFoundError
lazy from agenttrace.web.api import ViewerApi

_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_MIN_COMPRESSED_BYTES = 32 * 1024
_SLOW_ENDPOINTS = ("search", "stats", "compare", "verify", "growth")
"""The last segments of the paths that may read an entire store or session. They must not delay live updates."""


class Viewer:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._token = settings.token or secrets.token_urlsafe(24)
        self._fast_worker = _ApiWorker(settings, store)
        self._slow_worker = _ApiWorker(settings, store)
        self._single_use_tokens: set[str] = set()
        self._signed_in_addresses: set[str] = set()

    def create_sign_in_url(self, base_url: str, *, single_use: bool = False) -> str:
        """Return the viewer's URL with a token in the fragment, which browsers do not send to a server.

        A `single_use` token is valid for one sign-in, so it is safe on a command line, which other users can read.
        """
        token = self._token
        if single_use:
            token = secrets.token_urlsafe(24)
            self._single_use_tokens.add(token)
        return f"{base_url.rstrip('/')}/_agenttrace/ui/#token={quote(token, safe='')}"

    async def handle_request(self, request: web.BaseRequest, path: str) -> web.StreamResponse:
        """Return the response for `path`, which follows `/_agenttrace/` and is still percent-encoded."""
        prefix, slash, subpath = path.partition("/")
        try:
            if request.method not in (("POST",) if path == "api/sign-in" else ("GET", "HEAD")):
                return build_error_response(405, "wrong_method", f"This path does not support {request.method}.")
            if prefix == "api":
                return await self._handle_api_request(request, subpath)
            if prefix != "ui":
                raise NotFoundError("The viewer is at /_agenttrace/ui/.")
            if not slash:
                return web.Response(status=308, headers=_SECURITY_HEADERS | {"Location": "ui/"})
            body, headers = await asyncio.to_thread(page.get_ui_file, subpath)
            return web.Response(body=body, headers=_SECURITY_HEADERS | headers)
        except NotFoundError as error:
            return build_error_response(404, "not_found", str(error))
        except StoreUnavailableError as error:
            return build_error_response(503, "store_unavailable", str(error))
        except AgentTraceError as error:
            return build_error_response(400, "bad_request", str(error))

    def close(self) -> None:
        self._fast_worker.close()
        self._slow_worker.close()

    def _is_valid_token(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(errors="replace"), self._token.encode())

    async def _handle_api_request(self, request: web.BaseRequest, path: str) -> web.Response:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if path == "sign-in" and token in self._single_use_tokens:
            self._single_use_tokens.remove(token)
        elif scheme.lower() != "bearer" or not self._is_valid_token(token):
            message = "Send `Authorization: Bearer <token>`, with the token at the end of the viewer's URL."
            return build_error_response(401, "token_required", message, {"WWW-Authenticate": "Bearer"})
        address = request.remote or ""
        # An API client need not call `sign-in`, so the first request from each address is logged as one too.
        if path == "sign-in" or address not in self._signed_in_addresses:
            self._signed_in_addresses.add(address)
            try:
                await self._fast_worker.run(lambda api: api.log_sign_in(address))
            except BaseException:
                self._signed_in_addresses.discard(address)
                raise
        if path == "sign-in":
            return web.json_response({"token": self._token}, headers=_SECURITY_HEADERS)
        query = dict(request.query)
        accepts_gzip = "gzip" in request.headers.get("Accept-Encoding", "")
        worker = self._slow_worker if path.rpartition("/")[2] in _SLOW_ENDPOINTS else self._fast_worker
        body, headers = await worker.run(lambda api: _encode_response(api.get(path, query), accepts_gzip))
        return web.Response(body=body, content_type="application/json", headers=_SECURITY_HEADERS | headers)


class _ApiWorker:
    """A thread with its own `ViewerApi` and database connection. Both are created on the first request."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings = settings
        self._store = store
        self._executor = ThreadPoolExecutor(1, "agenttrace-viewer")
        self._api: ViewerApi | None = None

    async def run[T](self, job: Callable[[ViewerApi], T]) -> T:
        return await asyncio.wrap_future(self._executor.submit(lambda: job(self._get_api())))

    def close(self) -> None:
        """Shut down without waiting, so that a long query cannot delay a proxy's final write."""
        if self._api and not self._api.is_stopping:
            self._api.is_stopping = True
            self._executor.submit(self._api.close)
        self._executor.shutdown(wait=False)

    def _get_api(self) -> ViewerApi:
        if self._api is None:
            self._api = ViewerApi(self._settings, self._store)
        return self._api


def _encode_response(value: object, accepts_gzip: bool) -> tuple[bytes, dict[str, str]]:
    body = jsonio.dumps(value)
    if accepts_gzip and len(body) >= _MIN_COMPRESSED_BYTES:
        return gzip.compress(body, 1), {"Content-Encoding": "gzip"}
    return body, {}


def build_error_response(status: int, code: str, message: str, headers: dict[str, str] | None = None) -> web.Response:
    body = jsonio.dumps({"error": {"code": code, "message": message}})
    all_headers = _SECURITY_HEADERS | (headers or {})
    return web.Response(status=status, body=body, content_type="application/json", headers=all_headers)
