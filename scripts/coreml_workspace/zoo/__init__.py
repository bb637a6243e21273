"""The results of the zoo on one tree, and their files."""
