"""Writes index_data/import-rules.txt. `python -m tools.import_rules --help` says how."""
