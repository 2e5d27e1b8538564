"""The lines that a lock adds to a uv project, so that `uv lock` takes the checked files."""
