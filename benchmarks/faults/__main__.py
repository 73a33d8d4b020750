"""Runs fault injection trials, prints the result of each check, and exits with status 1 if any fails.

Usage: python -m benchmarks.faults [--transport mitm] [--quick] [TRIAL...]
"""

import argparse
import asyncio
import os
import signal
import sys
import tempfile
from collections.abc import Awaitable, Callable

from agenttrace.proxy.sockets import create_event_loop, raise_file_limit
from benchmarks.faults import cluster, extreme_inputs, load, network, storage
from benchmarks.faults.harness import FaultHarness, open_harness
from tests.support.workspace import TRANSPORTS

_TRIALS: dict[str, Callable[[FaultHarness], Awaitable[None]]] = {
    "concurrent_streams": load.check_concurrent_streams,
    "latency_isolation": load.check_latency_isolation,
    "sigkill": storage.check_sigkill,
    "locked_database": storage.check_locked_database,
    "full_disk": storage.check_full_disk,
    "paused_peers": cluster.check_paused_peers,
    "slow_client": network.check_slow_client,
    "provider_failures": network.check_provider_failures,
    "idle_connections": network.check_idle_connections,
    "large_bodies": extreme_inputs.check_large_bodies,
    "concurrent_large_requests": extreme_inputs.check_concurrent_large_requests,
    "many_secrets": extreme_inputs.check_many_secrets,
    "deep_nesting": extreme_inputs.check_deep_nesting,
    "decompression_bombs": extreme_inputs.check_decompression_bombs,
    "long_stream": network.check_long_stream,
    "soak": load.check_soak,
}
_LONG_TRIALS = ("long_stream", "soak")
_TRIAL_TIMEOUT_SECONDS = 3600
_UNSHARED_VARIABLE = "FAULTS_UNSHARED"


async def run_trial(name: str, transport: str) -> int:
    """Return the number of failed checks."""
    trial = _TRIALS[name]
    print(f"{name}: {trial.__doc__}", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        async with open_harness(directory, transport) as harness, asyncio.timeout(_TRIAL_TIMEOUT_SECONDS):
            await trial(harness)
    return harness.failed_check_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", choices=_TRIALS, metavar="TRIAL", help=", ".join(_TRIALS))
    parser.add_argument(
        "--transport", choices=TRANSPORTS, default="relay", help="relay runs `agenttrace serve`, and mitm runs mitmdump"
    )
    parser.add_argument("--quick", action="store_true", help=f"skip {' and '.join(_LONG_TRIALS)}")
    options = parser.parse_args()
    names = options.trials or [name for name in _TRIALS if not (options.quick and name in _LONG_TRIALS)]
    if "full_disk" in names and not os.environ.get(_UNSHARED_VARIABLE):
        # Restart in a private mount namespace, so that the trial's tmpfs is invisible to other processes.
        command = ["unshare", "--map-root-user", "--mount", *sys.orig_argv]
        os.execvpe(command[0], command, os.environ | {_UNSHARED_VARIABLE: "1"})
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind on SIGTERM, so that the proxies are killed.
    raise_file_limit()
    with asyncio.Runner(loop_factory=create_event_loop) as runner:
        failed_count = sum(runner.run(run_trial(name, options.transport)) for name in names)
    print(f"Failed checks: {failed_count}")
    sys.exit(1 if failed_count else 0)


if __name__ == "__main__":
    main()
