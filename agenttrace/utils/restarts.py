"""Restarts the loop of a background thread after an unexpected exception."""

import logging
import time
from collections.abc import Callable

from agenttrace.utils.logs import STDERR_HANDLER, log_internal_error, redirect_logs

logger = logging.getLogger(__name__)

MAX_RESTART_COUNT = 3
_WINDOW_SECONDS = 10


def run_with_restarts(run_loop: Callable[[], None], thread_name: str) -> None:
    """Call `run_loop` until it returns. Raise its exception after `MAX_RESTART_COUNT` restarts in a short time."""
    restart_times: list[float] = []
    while True:
        try:
            return run_loop()
        except Exception as error:
            now = time.monotonic()
            restart_times = [*(restart_at for restart_at in restart_times if restart_at > now - _WINDOW_SECONDS), now]
            if len(restart_times) > MAX_RESTART_COUNT:
                raise
            with redirect_logs(STDERR_HANDLER):
                message = "The %s failed with %s, and continues. Please report this."
                log_internal_error(logger, error, message, thread_name, type(error).__name__)
