"""Assigns each call to a span, a trace and a session."""
