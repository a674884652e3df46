"""A proxy that stands in front of the user's own application, and is judged afterwards."""
