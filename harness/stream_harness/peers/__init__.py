"""The servers and clients that we bring or drive."""
