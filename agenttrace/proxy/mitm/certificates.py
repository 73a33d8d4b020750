"""The local certificate authority, and the CA bundles for mitmproxy and for wrapped commands."""

import hashlib
import ssl
import tempfile
from contextlib import suppress
from pathlib import Path

from mitmproxy.certs import CertStore
from mitmproxy.options import CONF_BASENAME, KEY_SIZE

from agenttrace.proxy.outbound import load_ca_bundle
from agenttrace.settings import Settings
from agenttrace.storage.store import Store
from agenttrace.utils.files import write_atomically


def ensure_ca_directory(settings: Settings) -> Path:
    """Return the CA's directory. It is created on first use, atomically, because several runs may start together."""
    ca_directory = Store(settings, create=True).data_directory / "ca"
    if not ca_directory.exists():
        with tempfile.TemporaryDirectory(dir=ca_directory.parent) as temporary_directory:
            new_directory = Path(temporary_directory, "ca")
            new_directory.mkdir(0o700)
            CertStore.create_store(new_directory, CONF_BASENAME, KEY_SIZE, organization="AgentTrace", cn="AgentTrace")
            with suppress(OSError):  # Another process created it first.
                new_directory.rename(ca_directory)
    return ca_directory


def write_client_ca_bundle(settings: Settings) -> Path:
    """Return the path of a bundle that contains the trusted roots and the local CA's certificate."""
    ca_certificate = (ensure_ca_directory(settings) / f"{CONF_BASENAME}-ca-cert.pem").read_bytes()
    return _save_ca_bundle(settings, load_ca_bundle() + b"\n" + ca_certificate)


def build_upstream_tls_options(settings: Settings) -> dict[str, str | None]:
    """Return the options that make mitmproxy trust the same roots as the relay transport."""
    return {
        "ssl_verify_upstream_trusted_ca": str(_save_ca_bundle(settings, load_ca_bundle())),
        "ssl_verify_upstream_trusted_confdir": ssl.get_default_verify_paths().capath,
    }


def _save_ca_bundle(settings: Settings, bundle: bytes) -> Path:
    """Save `bundle` under its hash, so that runs with different roots can share a data directory."""
    path = Store(settings, create=True).data_directory / "roots" / f"{hashlib.sha256(bundle).hexdigest()[:16]}.pem"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, bundle, mode=0o600)
    return path
