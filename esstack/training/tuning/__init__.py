"""Searching for better settings, and drawing quality against cost."""
