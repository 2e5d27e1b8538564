"""Facts and a target to a verdict with reasons. Pure: every command judges through this."""
