"""Proxies that only relay, as lower bounds for the overhead of each transport."""
