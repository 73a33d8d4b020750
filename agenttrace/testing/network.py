"""Controls the network access of a test process: blocks direct calls to providers, and forwards calls to the proxy."""

import contextlib
import functools
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from urllib.parse import urlsplit

from agenttrace.proxy.providers import BUILT_IN_PROVIDERS, CLOUD_HOST_PATTERN

_PROVIDER_HOSTS = {
    urlsplit(provider.url).hostname for provider in BUILT_IN_PROVIDERS.values() if provider.url.startswith("https:")
}


class NetworkBlocker:
    """Makes name resolution fail for the built-in providers, which stops clients that bypass the proxy."""

    def __init__(self) -> None:
        self._blocked_hosts: list[str] | None = None
        sys.addaudithook(self._on_audit_event)  # An audit hook cannot be removed, so the instance is a singleton.

    @contextlib.contextmanager
    def block_providers(self, blocked_hosts: list[str]) -> Iterator[None]:
        """Block providers within the context, and append each blocked host name to `blocked_hosts`."""
        self._blocked_hosts = blocked_hosts
        try:
            yield
        finally:
            self._blocked_hosts = None

    def _on_audit_event(self, event: str, arguments: tuple[object, ...]) -> None:
        if event == "socket.getaddrinfo" and (blocked_hosts := self._blocked_hosts) is not None:
            host = arguments[0].decode(errors="replace") if isinstance(arguments[0], bytes) else str(arguments[0])
            if host in _PROVIDER_HOSTS or CLOUD_HOST_PATTERN.fullmatch(host):
                blocked_hosts.append(host)
                raise ConnectionRefusedError(f"AgentTrace blocks connections to {host} while a test replays.")


@functools.cache
def get_network_blocker() -> NetworkBlocker:
    return NetworkBlocker()


class TcpForwarder(socketserver.ThreadingTCPServer):
    """Provides one address for all tests in a process, and forwards it to the proxy of the current test.

    SDKs and agents cache their clients, so the base URL from one test may still be in use in the next.
    """

    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self._proxy_port: int | None = None
        threading.Thread(target=self.serve_forever, name="agenttrace-forwarder", daemon=True).start()

    @contextlib.contextmanager
    def forward_to_url(self, url: str) -> Iterator[None]:
        self._proxy_port = urlsplit(url).port
        try:
            yield
        finally:
            self._proxy_port = None

    def finish_request(self, request: socket.socket | tuple[bytes, socket.socket], client_address: object) -> None:
        if self._proxy_port and isinstance(request, socket.socket):
            with (
                contextlib.suppress(OSError),
                socket.create_connection(("127.0.0.1", self._proxy_port)) as proxy_socket,
            ):
                threading.Thread(target=_copy_socket, args=(request, proxy_socket), daemon=True).start()
                _copy_socket(proxy_socket, request)


@functools.cache
def get_tcp_forwarder() -> TcpForwarder:
    return TcpForwarder()


def _copy_socket(source: socket.socket, destination: socket.socket) -> None:
    with contextlib.suppress(OSError):
        destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            destination.sendall(data)
    with contextlib.suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)
