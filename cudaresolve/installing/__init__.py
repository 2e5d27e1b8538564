"""Putting a lock into an environment, and proving that it imports."""
