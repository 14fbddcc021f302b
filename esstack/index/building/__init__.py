"""Builds and changes indices: reads a catalogue, embeds it and loads it."""
