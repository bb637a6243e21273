"""Search a tree for faults: list cases, shrink those that fail, and group them by cause."""
