"""Model files: reading them, recognising them, and patching their tensors."""
