"""Commands that record traffic."""
