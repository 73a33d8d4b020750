"""One package per section of `agenttrace --help`."""
