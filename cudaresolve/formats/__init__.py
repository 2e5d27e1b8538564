"""The files that are read, and the locks that are written."""
