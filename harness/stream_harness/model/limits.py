"""Limits on input, each far above real use."""

MAX_EVENT_BYTES = 64 << 20
MAX_DECOMPRESSED_BYTES = 1 << 30
MAX_NESTING = 200
