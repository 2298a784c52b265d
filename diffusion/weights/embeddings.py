"""Textual inversions: files of vectors that stand in a prompt as if they were tokens."""

from functools import lru_cache

import torch
from torch import Tensor

from diffusion.errors import ModelFileError
from diffusion.weights.files import WeightsFile

BUNDLE = "bundle_emb."
"""Starts the keys of embeddings that travel inside a LoRA."""

_MAX_TENSORS = 75


@lru_cache(maxsize=128)
def load_embedding(file: WeightsFile, role: str, width: int) -> Tensor | None:
    """[vectors, width] for the encoder with a role such as `clip_l`, if the file has any."""
    keys = [key for key in file.shapes if key.startswith(BUNDLE)] or list(file.shapes)
    if not 0 < len(keys) <= _MAX_TENSORS:
        raise ModelFileError(f"{file.name} is not an embedding. Move it to its own kind's folder.")
    keys = [key for key in keys if key.endswith(role)] or keys
    fitting = [key for key in keys if file.shapes[key][-1:] == (width,)]
    if not fitting:
        return None
    tensors = file.open()
    return torch.cat([tensors[key].float().reshape(-1, width) for key in fitting])
