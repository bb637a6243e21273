"""Check the reference against upstream's own tests, which Apple runs on Core ML."""
