"""Running git, and the diffs and commits that it makes."""
