"""Installed environments, error logs and toolchains."""
