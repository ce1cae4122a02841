"""From a PyTorch module to the exported programs that the compiler reads."""
