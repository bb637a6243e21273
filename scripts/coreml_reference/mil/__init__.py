"""The ML Program format: typed MIL ops."""
