"""Admission control for call, token and cost limits. Runs on the recorder thread."""
