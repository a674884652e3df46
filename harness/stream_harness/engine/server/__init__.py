"""The server gate: one witness, and many readers that are cut and resume."""
