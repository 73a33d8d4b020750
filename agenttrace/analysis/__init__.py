"""Derives conversations, tool statuses, outcomes and costs from recorded calls. This package performs no I/O."""
