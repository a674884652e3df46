"""Readers for what other tools saved."""
