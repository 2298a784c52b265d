"""The handful of operations that networks are made of, in a plain form and in fast ones."""
