"""Matching of a request to a recorded call that differs only in volatile values, such as dates and directories."""
