"""Aggregate statistics."""
