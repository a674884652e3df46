"""Checks of what a client did, and what its application saw."""
