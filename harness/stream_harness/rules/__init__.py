"""Rules: a trace in, findings out."""
