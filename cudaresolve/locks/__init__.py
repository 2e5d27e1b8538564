"""Writers of our own locks, and readers of any tool's."""
