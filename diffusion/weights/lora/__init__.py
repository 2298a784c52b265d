"""LoRA and its relatives: reading their keys, their arithmetic, and fitting them to a model."""
