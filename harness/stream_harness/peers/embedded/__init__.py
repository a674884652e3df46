"""The embedded server: it speaks every built-in profile by playing golden traces."""
