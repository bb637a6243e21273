"""Running git, and making, applying and merging diffs and commits with it."""
