"""Faults: frames in, actions out."""
