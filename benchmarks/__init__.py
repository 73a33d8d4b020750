"""Benchmarks, fault injection trials and fuzzers. docs/reference/ has their commands and results."""
