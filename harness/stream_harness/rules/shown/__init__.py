"""Judges an application by what it showed: its final text, or its list of events."""
