"""The search for a lock, and the explanation of its outcome."""
