"""Generated schedules, sweeps, and the shrinking of what they find."""
