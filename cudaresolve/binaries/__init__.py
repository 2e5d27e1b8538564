"""Bytes to facts: archives, ELF and PE files, and fatbins. Nothing here knows a target."""
