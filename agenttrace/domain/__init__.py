"""The domain model: HTTP exchanges, parsed requests and analyzed calls."""
