"""Prints recall and false masks by kind: `python -m benchmarks.masking [--verbose] [CASES_FILE ...]`."""

import argparse
import runpy
from pathlib import Path

from benchmarks.masking.scoring import CaseResult, count_false_masks, count_masked_secrets, run_cases


def format_ratio(count: int, total: int) -> str:
    return f"{count}/{total} ({count / total:.1%})" if total else "-"


def print_row(label: str, results: list[CaseResult]) -> None:
    print(
        f"{label:32}{format_ratio(*count_masked_secrets(results)):>20}{format_ratio(*count_false_masks(results)):>20}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="files that define CASES (default: the bundled sets)")
    parser.add_argument("--verbose", action="store_true", help="print each leak and each false mask")
    arguments = parser.parse_args()
    for path in arguments.paths or sorted(Path(__file__).parent.glob("set_*.py")):
        results = run_cases(runpy.run_path(str(path))["CASES"])
        print(f"{path.name:32}{'recall':>20}{'false masks':>20}")
        for kind in sorted({result.kind for result in results}):
            print_row(kind, [result for result in results if result.kind == kind])
        print_row("total", results)
        for result in results if arguments.verbose else ():
            if result.leaked_secrets or result.is_false_mask:
                print(f"\n{result.kind}: {result.leaked_secrets or 'false mask'}\n{result.masked_text}")
        print()


if __name__ == "__main__":
    main()
