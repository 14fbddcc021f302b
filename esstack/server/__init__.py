"""The HTTP service, and all that only it needs."""
