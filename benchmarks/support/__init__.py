"""The mock provider, synthetic traffic and measurement helpers that the benchmarks share."""
