"""Builds the rows and artifacts that represent a call, and applies the audit and content settings to them."""
