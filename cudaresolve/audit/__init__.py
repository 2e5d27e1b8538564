"""A lock, an installed environment or a log as a `PackageSet`, with findings and fixes."""
