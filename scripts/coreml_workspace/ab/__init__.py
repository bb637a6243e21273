"""The A/B: choose the cases that reach a change, run them on both trees, and judge."""
