"""Small models made from the samples that PyTorch ships for its own tests."""
