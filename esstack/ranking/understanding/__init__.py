"""Rewriters: each maps a request to one that says better what the user is after."""
