"""Addons that can answer or refuse a request, independently of the transport: limits, replay and tool reports."""
