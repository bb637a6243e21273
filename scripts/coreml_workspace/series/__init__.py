"""Reads the series, both as files in patches/ and as a stack of commits in .work/patched."""
