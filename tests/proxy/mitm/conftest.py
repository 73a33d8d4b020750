"""Imports mitmproxy's addons up front, to suppress the deprecation warnings that their dependencies emit on import."""

import warnings

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import mitmproxy.addons  # noqa: F401
