"""What to run, and why."""
