"""Settings for connections to providers: the outbound HTTP proxy and the trusted certificate authorities."""

import contextlib
import functools
import ipaddress
import os
import ssl
from collections.abc import Mapping
from pathlib import Path

lazy import certifi

from agenttrace.errors import AgentTraceError
from agenttrace.proxy.upstream import Upstream, is_loopback, parse_ip_address

CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
# Many servers close an idle connection after five seconds, and a POST that races with the close cannot be retried.
KEEPALIVE_TIMEOUT_SECONDS = 4


def find_outbound_proxy(scheme: str, host: str, port: int) -> Upstream | None:
    """Return the proxy that the environment configures for this address, or None to connect directly.

    Raise `AgentTraceError` if it is not an HTTP proxy.
    """
    for variable in (f"{scheme}_proxy", f"{scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY"):
        if url := os.environ.get(variable):
            no_proxy_entries = parse_no_proxy(os.environ)
            if is_loopback(host) or any(matches_no_proxy_entry(entry, host, port) for entry in no_proxy_entries):
                return None
            if url.startswith("socks"):
                raise AgentTraceError(f"{variable} names a SOCKS proxy. Set {scheme.upper()}_PROXY to an HTTP proxy.")
            return Upstream.parse("", url if "://" in url else f"http://{url}", variable)
    return None


def parse_no_proxy(environ: Mapping[str, str]) -> list[str]:
    """Return the distinct entries of `no_proxy` and `NO_PROXY`."""
    combined = f"{environ.get('no_proxy', '')},{environ.get('NO_PROXY', '')}"
    return list(dict.fromkeys(combined.replace(",", " ").split()))


def matches_no_proxy_entry(entry: str, host: str, port: int) -> bool:
    """Return whether `entry` (a domain, a domain and port, a network or `*`) matches `host` and `port`."""
    if address := parse_ip_address(host):
        with contextlib.suppress(ValueError):
            return address in ipaddress.ip_network(entry, strict=False)
    domain = entry.lower().lstrip("*.").removesuffix(f":{port}")
    return entry == "*" or host == domain or host.endswith(f".{domain}")


def load_ca_bundle() -> bytes:
    """Return the default root certificates and those in the files that `CA_VARIABLES` name, as PEM."""
    paths = [ssl.get_default_verify_paths().cafile or certifi.where(), *map(os.environ.get, CA_VARIABLES)]
    return b"\n".join(Path(path).read_bytes() for path in dict.fromkeys(paths) if path and os.path.isfile(path))


@functools.cache
def get_tls_context() -> ssl.SSLContext:
    """Return the client TLS context. It is built on first use, because loading the roots takes tens of milliseconds."""
    certificates = load_ca_bundle().decode("ascii", "ignore")
    context = ssl.create_default_context(cadata=certificates, capath=ssl.get_default_verify_paths().capath)
    # The CA certificates of many corporate proxies fail strict verification.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1"])
    return context
