"""The mitm transport. Only this package imports mitmproxy, and its modules are loaded only when it is used."""
