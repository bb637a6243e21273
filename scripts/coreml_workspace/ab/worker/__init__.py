"""What runs inside one tree: a pytest process that stays up and answers requests."""
