"""Replay of recorded sessions: request matching, response rewriting, miss explanations and cassettes."""
