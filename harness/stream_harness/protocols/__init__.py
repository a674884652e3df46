"""What each protocol means, and how its streams start and resume."""
