"""How far apart two sets of pictures are, in the features of a vision model."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from diffusion.errors import DiffusionError, ModelFileError
from diffusion.runtime.engine import Engine

_BATCH = 32


def frechet_distance(a: Tensor, b: Tensor) -> float:
    """Between the Gaussians fitted to two sets of rows: |m - n|² + tr(A + B - 2 (AB)^½).

    With centred rows as factors of the covariances, the root's trace is a sum of singular values.
    That needs no matrix root, and stays exact with fewer rows than features.
    """
    means, factors = [], []
    for rows in (a.double(), b.double()):
        means.append(rows.mean(0))
        factors.append(torch.linalg.qr((rows - means[-1]) / (len(rows) - 1) ** 0.5, "r").R)
    spreads = sum(factor.square().sum() for factor in factors)
    shared = torch.linalg.svdvals(factors[0] @ factors[1].T).sum()
    return max(float((means[0] - means[1]).square().sum() + spreads - 2 * shared), 0)


class VisionFeatures:
    """The pooled output of a transformers vision model, which is downloaded on first use."""

    def __init__(self, engine: Engine, name: str, size: int) -> None:
        from transformers import AutoImageProcessor, AutoModel  # slow to import

        self._engine, self._name, self._size = engine, name, size
        try:
            self._processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            model = AutoModel.from_pretrained(name, use_safetensors=True, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise ModelFileError(
                f"{name} cannot be loaded as a vision model. Check its name on the Hugging Face "
                "hub, and the network."
            ) from error
        self._model = engine.call(getattr(model, "vision_model", model).float().to, engine.device)

    def __call__(self, pictures: Tensor, advance: Callable[[int], None]) -> Tensor:
        """Takes [count, height, width, RGB] from 0 to 1. Reports each batch's length."""
        features = []
        for batch in pictures.split(_BATCH):
            features.append(self._engine.call(self._pooled, batch))
            advance(len(batch))
        return torch.cat(features)

    def _pooled(self, batch: Tensor) -> Tensor:
        batch = batch[..., :3].expand(-1, -1, -1, 3).to(self._engine.device)
        x = functional.interpolate(batch.movedim(-1, 1), self._size, mode="bicubic", antialias=True)
        mean, deviation = x.new_tensor([self._processor.image_mean, self._processor.image_std])
        output = self._model((x.clamp(0, 1) - mean[:, None, None]) / deviation[:, None, None])
        pooled: Tensor | None = output.get("pooler_output")
        if pooled is None:
            raise DiffusionError(f"{self._name} gives no pooled features. Choose another model.")
        return pooled.flatten(1).cpu()
