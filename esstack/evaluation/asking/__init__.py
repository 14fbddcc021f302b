"""Scores the answers of `esstack ask`."""
