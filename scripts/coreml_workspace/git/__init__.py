"""Runs git, and makes, applies and merges diffs and commits with it."""
