"""From judged cases to one result: findings, known failures, and comparisons."""
