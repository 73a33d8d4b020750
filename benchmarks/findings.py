"""Scores the detectors on the labelled scenarios, or lists their findings on the corpus of recorded traffic.

Usage: python -m benchmarks.findings [--part tuning|held-out|late] [--corpus]
"""

import argparse
import tempfile
from collections import Counter
from itertools import batched, zip_longest
from pathlib import Path
from urllib.parse import urlsplit

from agenttrace.settings.findings import FINDING_KINDS
from benchmarks.scenarios import SCENARIOS, run_scenarios
from tests.support.corpus import CorpusExchange, load_corpus_cassettes
from tests.support.harness import RecorderHarness

_PARTS = ("tuning", "held-out", "late")
_INTERLEAVED_CASSETTE_COUNT = 16


def print_scores(part: str, data_directory: Path) -> None:
    scenarios = [scenario for scenario in SCENARIOS if scenario.part == part]
    # Both counters are keyed by (kind, should_fire).
    totals: Counter[tuple[str, bool]] = Counter()
    fired_counts: Counter[tuple[str, bool]] = Counter()
    errors = []
    for scenario, findings in zip(scenarios, run_scenarios(scenarios, data_directory), strict=True):
        has_fired = any(finding["kind"] == scenario.kind for finding in findings)
        for kind in (scenario.kind, "all"):
            totals[kind, scenario.should_fire] += 1
            fired_counts[kind, scenario.should_fire] += has_fired
        if has_fired != scenario.should_fire:
            errors.append(f"{'false positive' if has_fired else 'false negative'}: {scenario}")
    print(f"{part:20}{'true positives':>16}{'false positives':>17}")
    for kind in (*FINDING_KINDS, "all"):
        true_positives = f"{fired_counts[kind, True]}/{totals[kind, True]}"
        false_positives = f"{fired_counts[kind, False]}/{totals[kind, False]}"
        print(f"{kind:20}{true_positives:>16}{false_positives:>17}")
    print(*errors, "", sep="\n")


def print_corpus_findings(data_directory: Path) -> None:
    """Interleave the corpus's conversations under one key with no session headers, as a shared proxy receives them."""
    cassettes_by_call = {}
    with RecorderHarness(data_directory) as harness:
        for cassettes in batched(load_corpus_cassettes(), _INTERLEAVED_CASSETTE_COUNT, strict=False):
            for exchanges in zip_longest(*cassettes):
                for exchange in filter(None, exchanges):
                    cassettes_by_call[_record_exchange(harness, exchange)] = exchange.cassette_id
        cassettes_by_trace = {row["trace_id"]: cassettes_by_call[row["id"]] for row in harness.list_calls()}
        findings = [(finding, trace["id"]) for trace in harness.list_traces() for finding in trace["findings"]]
    for finding, trace_id in sorted(findings, key=lambda pair: pair[0]["kind"]):
        print(f"{finding['kind']}: {finding['message']}\n    {cassettes_by_trace[trace_id]}")
    counts_by_kind = Counter(finding["kind"] for finding, _ in findings)
    print(f"{len(cassettes_by_call)} calls in {len(cassettes_by_trace)} traces: {dict(counts_by_kind)}")


def _record_exchange(harness: RecorderHarness, exchange: CorpusExchange) -> str:
    """Return the id of the recorded call."""
    url = urlsplit(exchange.url)
    return harness.send_request(
        exchange.request,
        exchange.response,
        exchange.status,
        method=exchange.method,
        path=url.path,
        query=url.query,
        priced_as=exchange.url,
        upstream=url.hostname,
    ).id


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=_PARTS, help="score only this part of the scenarios")
    parser.add_argument("--corpus", action="store_true", help="list the findings on the corpus instead")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if options.corpus:
            print_corpus_findings(Path(directory, "corpus"))
        else:
            for part in [options.part] if options.part else _PARTS:
                print_scores(part, Path(directory, part))


if __name__ == "__main__":
    main()
