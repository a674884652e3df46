"""Protocols that a YAML file describes."""
