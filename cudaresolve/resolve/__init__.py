"""The search for a lock, on resolvelib, and the explanation of its outcome."""
