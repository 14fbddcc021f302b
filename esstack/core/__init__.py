"""The values, settings and errors that every layer shares."""
