"""Readers of catalogues, queries and judgments."""
