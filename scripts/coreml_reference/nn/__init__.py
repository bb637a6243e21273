"""The neuralnetwork format: layers over fp32 tensors, none of rank 0."""
