"""Encoders, cross-encoders and language models."""
