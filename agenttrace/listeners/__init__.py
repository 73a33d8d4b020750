"""Observers of recorded calls: console, alerts, metrics and trace export."""
