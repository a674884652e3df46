"""Drafts a profile from a stream that was seen."""
