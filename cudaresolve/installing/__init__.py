"""Putting a lock into the user's environment, with pip or uv."""
