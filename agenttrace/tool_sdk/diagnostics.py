"""Warnings from the tool SDK, which imports `logging` only when it has something to report."""

lazy import logging

lazy from agenttrace.utils.logs import configure_logging


def log_warning(message: str) -> None:
    configure_logging()
    logging.getLogger(__package__).warning(message)
