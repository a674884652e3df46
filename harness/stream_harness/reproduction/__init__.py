"""Short scripts that show one bug without the harness."""
