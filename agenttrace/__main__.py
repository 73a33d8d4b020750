"""The entry point of `python -m agenttrace`."""

from agenttrace.cli import main

main()
