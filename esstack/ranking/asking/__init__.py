"""Answers a question by searching, reading and searching again, and measures whether that pays."""
