"""Commands that fork, compare, export and import recordings."""
