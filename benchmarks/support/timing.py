"""Times a function, a command or an API route."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from pathlib import Path

from agenttrace.settings import Settings
from agenttrace.storage.store import Store
from agenttrace.web.api import ViewerApi
from tests.support.harness import API_KEY

API_KEY_VARIABLE = "BENCHMARK_KEY"

_ENVIRONMENT = os.environ | {"AGENTTRACE_RETENTION_WHOLE_DAYS": "3", API_KEY_VARIABLE: API_KEY}
_MAX_REPEATED_MS = 500

type Measurements = Iterator[tuple[str, float]]
"""The label and the milliseconds of each row of a result table."""


def measure_elapsed_ms(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return (time.perf_counter() - start_time) * 1000


def measure_cpu_ms_per_call(function: Callable[[], object], call_count: int) -> float:
    start_time = time.process_time()
    function()
    return (time.process_time() - start_time) / call_count * 1000


def time_command(data_directory: Path, command_line: str, *, is_repeatable: bool = True) -> float:
    """Return the milliseconds that an `agenttrace` subprocess takes, excluding start-up.

    A repeatable command that takes under `_MAX_REPEATED_MS` runs twice, and the faster run counts.
    """
    arguments = command_line.split()
    time_run = partial(_time_process, *arguments, f"--data={data_directory}", cwd=data_directory.parent)
    startup_ms = _time_startup(arguments[0], data_directory.parent)
    elapsed_ms = time_run()
    if is_repeatable and elapsed_ms - startup_ms < _MAX_REPEATED_MS:
        elapsed_ms = min(elapsed_ms, time_run())
    return max(elapsed_ms - startup_ms, 0)


def time_api_route(data_directory: Path, path: str, **query: str) -> float:
    settings = Settings(data=str(data_directory))
    with closing(ViewerApi(settings, Store(settings))) as api:
        return measure_elapsed_ms(partial(api.get, path, query))


@cache
def _time_startup(subcommand: str, cwd: Path) -> float:
    return min(_time_process(subcommand, "--help", cwd=cwd) for _ in range(2))


def _time_process(*arguments: str, cwd: Path) -> float:
    command = [sys.executable, "-m", "agenttrace", *arguments]
    run_command = partial(subprocess.run, command, check=True, capture_output=True, cwd=cwd, env=_ENVIRONMENT)
    return measure_elapsed_ms(run_command)
