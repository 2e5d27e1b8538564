"""GPUs, driver, Python and platform: detected, named, or read from a profile."""
