"""Readers of what a user asks for: requirements files, and the pyproject.toml of any tool."""
