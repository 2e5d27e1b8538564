"""HTTP, credentials and range reads. Nothing here knows about packages."""
