"""Reads and checks the YAML files: hardware facts, kernel sets, epilogues and tuned tables."""
