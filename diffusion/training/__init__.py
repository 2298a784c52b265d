"""One trainer, and a small objective for each kind of model."""
