"""Prints a table of timings, with one column for each size.

    python -m benchmarks.scale store [--keep DIR] 100000 1000000    # calls in the store
    python -m benchmarks.scale session 200 2000                     # steps in one session
    python -m benchmarks.scale dialects 20 200                      # KB of new history per request

The real recorder writes every store. Commands are timed by the wall clock, minus the time of their `--help`.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.scale.dialects import measure_dialects
from benchmarks.scale.session import measure_session
from benchmarks.scale.store import measure_store
from benchmarks.support.timing import Measurements

# Table name -> unit in the column heading -> function of a working directory and a size.
_TABLES: dict[str, dict[str, Callable[[Path, int], Measurements]]] = {
    "store": {"calls": measure_store},
    "session": {
        "steps, last 100 messages": partial(measure_session, truncate_history=True),
        "steps, full history": partial(measure_session, truncate_history=False),
    },
    "dialects": {"KB": measure_dialects},
}


def print_table(columns: dict[str, dict[str, float]]) -> None:
    print(f"| Milliseconds | {' | '.join(columns)} |")
    print("|---" * (len(columns) + 1) + "|")
    for label in next(iter(columns.values())):
        precision = 2 if label.endswith("per call") else 0
        cells = (f"{column[label]:,.{precision}f}" for column in columns.values())
        print(f"| {label} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=_TABLES)
    parser.add_argument("sizes", type=int, nargs="+")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the stores in DIR, and reuse existing ones")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(options.keep or temporary_directory).absolute()
        columns = {
            f"{size:,} {unit}": dict(measure(directory, size))
            for unit, measure in _TABLES[options.table].items()
            for size in options.sizes
        }
    print_table(columns)


if __name__ == "__main__":
    main()
