"""Everything that a call needs PyTorch for."""
