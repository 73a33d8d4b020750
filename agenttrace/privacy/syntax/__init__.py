"""Locates strings within JSON documents and event streams, by byte offset."""
