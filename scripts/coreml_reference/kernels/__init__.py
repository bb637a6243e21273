"""The arithmetic that both model formats share, as functions of NumPy arrays."""
