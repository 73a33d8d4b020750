"""Measures how commands and API routes scale with the size of the store, a session or a request."""
