"""Edits to existing tests. Both trees run the new version, so no verdict shows what one hides."""
