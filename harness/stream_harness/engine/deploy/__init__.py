"""Runs the server under test, and disturbs it as a deploy does."""
