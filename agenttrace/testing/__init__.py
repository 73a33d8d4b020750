"""The implementation of the pytest plugin, imported only when a test uses it."""
