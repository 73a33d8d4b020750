"""Fuzzes each target for a fixed CPU time, and exits with status 1 if any fails.

Usage: python -m benchmarks.fuzz [--seconds 30] [--seed N] [TARGET...]
"""

import argparse
import random
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from benchmarks.fuzz import targets

# Each value returns a context manager that sets up the target.
_TARGETS: dict[str, Callable[[], AbstractContextManager[targets.FuzzTarget]]] = {
    "parsers": lambda: nullcontext(targets.fuzz_parsers),
    "masker": lambda: nullcontext(targets.fuzz_masker),
    "recorder": lambda: nullcontext(targets.fuzz_recorder),
    "cassette_import": targets.set_up_cassette_target,
}
_BATCH_SETTINGS = settings(
    max_examples=50, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)


def run_target(name: str, cpu_seconds: float, first_seed: int) -> bool:
    """Run batches of inputs with consecutive seeds for `cpu_seconds`. Return True if all of them pass."""
    input_count = 0
    batch_seed = first_seed
    deadline = time.process_time() + cpu_seconds

    def check_input(data: st.DataObject) -> None:
        nonlocal input_count
        input_count += 1
        target(data.draw)

    try:
        with _TARGETS[name]() as target:
            while time.process_time() < deadline:
                run_batch = seed(batch_seed)(_BATCH_SETTINGS(given(st.data())(check_input)))
                run_batch()
                batch_seed += 1
    except Exception:
        traceback.print_exc()
        print(f"{name}: FAILED after {input_count} inputs. Reproduce it with --seed {batch_seed}.", flush=True)
        return False
    print(f"{name}: passed on {input_count} inputs", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", choices=_TARGETS, metavar="TARGET", help=", ".join(_TARGETS))
    parser.add_argument("--seconds", type=float, default=30, help="the CPU time for each target")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the seed of the first batch")
    options = parser.parse_args()
    results = [run_target(name, options.seconds, options.seed) for name in options.targets or _TARGETS]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
