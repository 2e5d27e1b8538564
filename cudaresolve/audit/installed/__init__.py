"""Judging an installed environment from its files."""
