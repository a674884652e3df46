"""Results, displayed."""
