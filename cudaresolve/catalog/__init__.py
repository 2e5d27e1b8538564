"""Facts by file: the shipped database, the user's cache, and measuring on demand."""
