"""The format and normalisation of the expected outputs. The generator and the tests apply the same functions."""

import hashlib
import re

from tests.golden.exchanges import send_request
from tests.golden.project import VIEWER_TOKEN

# The proxy that drains the spool changes these tables whether or not the spool contains records.
BOOKKEEPING_TABLES = ("_sqlite_migrations", "counters", "peers", "writers")
# Computed when a row is inserted: the audit hashes depend on a random salt, and compressed bytes on zstd's version.
VOLATILE_COLUMNS = {"audit": ("salt", "detail_hash", "hash"), "artifacts": ("data",)}


def format_transcript(outputs):
    """Return each key of `outputs` on a line that starts with `$ `, followed by its value."""
    return "".join(f"$ {request}\n{output}" for request, output in outputs.items())


def read_transcript(path):
    _, *parts = re.split(r"(?m)^\$ (.*)\n", path.read_text(encoding="utf-8"))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def replace_value(text, key, count=0):
    """Replace the string or number under `key` in JSON text, `count` times or everywhere."""
    return re.sub(rf'"{key}":("[^"\\]*(?:\\.[^"\\]*)*"|[0-9][0-9.e-]*)', f'"{key}":"<{key}>"', text, count=count)


def format_command_output(arguments, exit_code, stdout):
    if arguments[0] in ("fork", "eval"):
        stdout = replace_value(stdout, "session_id")  # Each fork is a new session.
        stdout = replace_value(stdout, "duration_s")
    return f"{stdout}[exit {exit_code}]\n"


def fetch_api_output(project, port, request):
    """Send `request`, such as `GET sessions`, to the JSON API and return the normalised response."""
    method, path = request.split()
    headers = {"authorization": f"Bearer {VIEWER_TOKEN}"}
    status, content_type, content = send_request(port, method, f"/_agenttrace/api/{path}", headers)
    body = content.decode()
    if status >= 400:
        body = replace_value(body, "message")  # The API documents only the error's `code`.
    elif re.fullmatch("sessions/[^/]+", path):
        body = replace_value(body, "version", count=1)  # Random for each viewer process.
    elif path == "audit":
        for key in ("at", "hash"):  # The first entry is this client's sign-in.
            body = replace_value(body, key, count=1)
    elif path == "audit/verify":
        body = replace_value(body, "head")  # The hash of that sign-in.
    elif path == "store":
        body = re.sub(rf"'?{re.escape(str(project.data_directory))}'?", "<data directory>", body)
    return f"{body}\n[{status} {content_type}]\n"


def normalize_row(table, row):
    """Return `row` without its volatile columns, and with a digest in place of each blob."""
    return {
        column: hashlib.sha256(value).hexdigest()[:16] if isinstance(value, bytes) else value
        for column, value in row.items()
        if column not in VOLATILE_COLUMNS.get(table, ())
    }


def compute_row_changes(before, after):
    """Return the rows added to and removed from each table of `before`. An updated row is in both lists."""
    changes = {}
    for table in sorted(before.keys() - BOOKKEEPING_TABLES):
        old_rows, new_rows = ([normalize_row(table, row) for row in tables[table]] for tables in (before, after))
        added = sorted((row for row in new_rows if row not in old_rows), key=repr)
        removed = sorted((row for row in old_rows if row not in new_rows), key=repr)
        if added or removed:
            changes[table] = {"added": added, "removed": removed}
    return changes
