"""conda packages: solving for a target, judging environments, and the plugin for conda."""
