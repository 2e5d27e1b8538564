"""Times cudaresolve beside its peers, and scores both on a grid of GPUs. See docs/speed.md."""
