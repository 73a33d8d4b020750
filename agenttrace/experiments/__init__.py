"""Forks and evaluations, which rerun recorded conversations against a model through a private proxy."""
