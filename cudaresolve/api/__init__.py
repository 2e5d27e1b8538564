"""Every job, once: lock, why, check, install, doctor and inspect. docs/api.md describes them."""
