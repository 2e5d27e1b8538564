"""Index pages, metadata, HTTP and credentials. Nothing here knows about CUDA."""
