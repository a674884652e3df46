"""Captured incidents: their verdict, their story, and their replay."""
