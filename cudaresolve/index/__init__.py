"""What the sources list: pages, files and wheels' metadata."""
