"""The proxy: its engine, its two transports (`relay` and `mitm`), and launching a command behind it."""
