"""Judging a lock that already exists, whichever tool made it."""
