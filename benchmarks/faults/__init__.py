"""Fault injection trials, which run real proxies on loopback under load and failures. Linux only."""
