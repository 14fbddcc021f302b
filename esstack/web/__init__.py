"""The HTTP service: parse, call the library, reply."""
