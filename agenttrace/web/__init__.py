"""The viewer: a JSON API over the store, the web page that uses it, and its HTTP server."""
