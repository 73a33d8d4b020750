"""Restores a data directory that is removed while a proxy records in it, as by `git clean -fdx`."""
