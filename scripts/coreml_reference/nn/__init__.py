"""The neuralnetwork format: layers over fp32 tensors."""
