"""Source: sdists, repositories, their metadata, and the toolchains that compile them."""
