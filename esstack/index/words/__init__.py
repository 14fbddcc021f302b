"""Text to the terms and keys that an index stores. Pure functions, whose output is part of the index format."""
