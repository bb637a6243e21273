"""Look for faults in one tree, with PyTorch's own samples."""
