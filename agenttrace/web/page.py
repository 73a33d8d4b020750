"""Renders the HTML page that loads the viewer's JavaScript modules, for the server or as a standalone file.

Modules import each other by name through an import map, so the same source loads from HTTP and from `data:` URLs.
Only scripts with the page's nonce run, and Trusted Types prevent any string from being parsed as markup.
"""

import base64
import hashlib
import secrets
from functools import cache
from pathlib import Path

from agenttrace.utils import jsonio
from agenttrace.web.errors import NotFoundError

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_CONTENT_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_VENDOR_MODULE_NAMES = {"vendor/preact.js": "preact", "vendor/hooks.js": "preact/hooks", "vendor/htm.js": "htm"}
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; base-uri 'none'; "
    "form-action 'none'; require-trusted-types-for 'script'"
)
_PAGE_TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
{head}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>AgentTrace</title>
<link rel="icon" href="{icon}">
<style nonce="{nonce}">{styles}</style>
<script type="importmap" nonce="{nonce}">{imports}</script>
<body>
<noscript>The AgentTrace viewer needs JavaScript.</noscript>
<div id="app"></div>
{tail}
<script type="module" nonce="{nonce}">import "viewer/main.js";</script>
</body>
</html>
"""


def get_ui_file(name: str) -> tuple[bytes, dict[str, str]]:
    """Return the body and headers for the path `ui/<name>`. An empty `name` selects the page itself."""
    files = _load_static_files()
    if name in files:
        content_type = f"{_CONTENT_TYPES[Path(name).suffix]}; charset=utf-8"
        return files[name], {"Content-Type": content_type, "Cache-Control": "max-age=31536000, immutable"}
    if name:
        raise NotFoundError("The viewer has no such file.")
    nonce = secrets.token_hex(16)
    # A module's URL contains a hash of its content, so browsers can cache it indefinitely.
    urls = {name: f"./{name}?{hashlib.sha256(files[name]).hexdigest()[:12]}" for name in _list_file_names(".js")}
    preloads = "\n".join(f'<link rel="modulepreload" nonce="{nonce}" href="{url}">' for url in urls.values())
    policy = _CONTENT_SECURITY_POLICY.format(nonce=nonce) + "; connect-src 'self'; frame-ancestors 'none'"
    headers = {"Content-Type": "text/html; charset=utf-8", "Content-Security-Policy": policy}
    return _render_page(nonce, urls, head="", tail=preloads), headers


def render_standalone_page(data: object) -> bytes:
    """Return a page that embeds all modules, and `data` as JSON."""
    nonce = secrets.token_hex(16)
    head = f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY.format(nonce=nonce)}">'
    # Escape `<` so that recorded text cannot close the script element.
    encoded_data = jsonio.dumps(data).decode().replace("<", "\\u003c")
    script = f'<script type="application/json" id="recording">{encoded_data}</script>'
    licenses = "\n\n".join(path.read_text("utf-8") for path in sorted(_STATIC_DIRECTORY.glob("vendor/LICENSE-*")))
    urls = {name: _build_data_url(name) for name in _list_file_names(".js")}
    return _render_page(nonce, urls, head, tail=f"{script}\n<!-- Includes htm and Preact.\n{licenses}-->")


def _render_page(nonce: str, module_urls: dict[str, str], head: str, tail: str) -> bytes:
    imports = {_VENDOR_MODULE_NAMES.get(name, f"viewer/{name}"): url for name, url in module_urls.items()}
    import_map = jsonio.dumps({"imports": imports}).decode()
    styles = b"\n".join(_load_static_files()[name] for name in _list_file_names(".css")).decode()
    icon = _build_data_url("icon.svg")
    return _PAGE_TEMPLATE.format(
        nonce=nonce, head=head, tail=tail, icon=icon, styles=styles, imports=import_map
    ).encode()


@cache
def _load_static_files() -> dict[str, bytes]:
    """Return the files by relative path. A request's path is only used as a key here, which rules out traversal."""
    paths = sorted(path for path in _STATIC_DIRECTORY.rglob("*") if path.suffix in _CONTENT_TYPES)
    return {path.relative_to(_STATIC_DIRECTORY).as_posix(): path.read_bytes() for path in paths}


def _list_file_names(suffix: str) -> list[str]:
    return [name for name in _load_static_files() if name.endswith(suffix)]


def _build_data_url(name: str) -> str:
    return f"data:{_CONTENT_TYPES[Path(name).suffix]};base64,{base64.b64encode(_load_static_files()[name]).decode()}"
