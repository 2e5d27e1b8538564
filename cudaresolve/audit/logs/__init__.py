"""Explaining a pasted traceback or build log."""
