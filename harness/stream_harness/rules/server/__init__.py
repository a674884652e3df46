"""Checks of what a server sent."""
