"""Publish wheels to a static index or through twine, and look after a static index."""
