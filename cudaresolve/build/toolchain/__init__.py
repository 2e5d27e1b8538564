"""Which CUDA toolkits can build for a target, and whether this machine has one."""
