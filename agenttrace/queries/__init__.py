"""Typed, read-only queries over the store, for the CLI, the viewer and the exporters."""
