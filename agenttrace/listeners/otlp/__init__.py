"""OTLP/HTTP export. Both live export and backfill read spans from the store."""
