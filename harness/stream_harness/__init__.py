"""A conformance and chaos harness for event streams."""
