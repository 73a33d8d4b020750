"""Detects that a file was removed by `git stash --all`."""

import time
from pathlib import Path
lazy import subprocess

_GIT_TIMEOUT_SECONDS = 2


def is_recently_stashed(path: Path, max_age_seconds: int) -> bool:
    """Return whether the latest stash contains `path` as an untracked file and is at most `max_age_seconds` old."""
    path = path.absolute()
    directory = next(parent for parent in path.parents if parent.exists())
    # The third parent of a stash is a root commit with its untracked and ignored files.
    command = ["git", "rev-list", f"--max-age={int(time.time()) - max_age_seconds}", "refs/stash^3", "--", str(path)]
    try:
        result = subprocess.run(
            command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_TIMEOUT_SECONDS
        )
    except OSError, subprocess.TimeoutExpired:
        return False
    return bool(result.stdout)
