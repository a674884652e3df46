"""Trace files, and the redaction of what goes into them."""
