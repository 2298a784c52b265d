"""A training job: a data set turned into columns, and the place where the run is kept."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, distributed

from diffusion.autoencoding import decode
from diffusion.conditioning import Condition
from diffusion.errors import DiffusionError
from diffusion.models import Vae
from diffusion.networks.vae import Autoencoder, VaeConfig
from diffusion.runtime.engine import Engine
from diffusion.text.chunks import CHUNK_LENGTH
from diffusion.text.encoder import Clip, encode
from diffusion.training import previews
from diffusion.training.columns import Computed
from diffusion.training.datasets import Dataset, Example, square
from diffusion.training.folder import RunFolder, settings_of
from diffusion.training.identity import described
from diffusion.training.loop import Column, Grids, Report, Run, train
from diffusion.training.objectives import Denoising, signed
from diffusion.training.pictures import lettered
from diffusion.training.plan import Plan
from diffusion.training.trainer import Objective

LARGEST_DEFAULT_SIZE = 512
SHOWN = 4


@dataclass(frozen=True)
class Codec:
    """Between pictures and a denoiser's latents."""

    vae: Vae
    scale: float

    @property
    def config(self) -> VaeConfig:
        return cast(VaeConfig, self.vae.recipe.config)


@dataclass(frozen=True)
class Job:
    engine: Engine
    data: Dataset
    plan: Plan
    folder: Path
    report: Callable[[Report], None] = field(default=lambda report: None)

    @property
    def leads(self) -> bool:
        """Of several processes, only the first writes files."""
        return not distributed.is_initialized() or distributed.get_rank() == 0

    @property
    def shown(self) -> Tensor:
        """The examples that sample grids are made from."""
        return torch.arange(min(SHOWN, len(self.data.examples)))

    def size(self, asked: int, multiple: int) -> int:
        """At 0, that of the first picture."""
        if asked % multiple:
            raise DiffusionError(f"size must be a multiple of {multiple}, not {asked}.")
        own = min(*self.data.examples[0].picture().shape[:2], LARGEST_DEFAULT_SIZE)
        return asked or max(own // multiple, 1) * multiple

    def pixels(self, size: int) -> Column:
        return Computed(self.data.examples, lambda example: square(example.picture(), size))

    def pictures(self, size: int, codec: Codec | None) -> dict[str, Column]:
        """What `Denoising` learns: the pixels, or the VAE's posterior for them."""
        if codec is None:
            return {"pixels": self.pixels(size)}

        def posterior(example: Example) -> Tensor:
            pixels = signed(square(example.picture(), size))[None]
            mean, log_variance = self.engine.run(codec.vae.recipe, Autoencoder.encode, pixels)
            return (codec.scale * torch.cat([mean, (log_variance / 2).exp()])).half()

        return {"posterior": Computed(self.data.examples, posterior)}

    def captions(self, compute: Callable[[str], Tensor]) -> Computed[str]:
        return Computed([example.caption for example in self.data.examples], compute)

    def condition(self, clip: Clip, caption: str) -> Condition:
        """Captions are plain text, whose brackets weigh nothing, and are cut to one chunk."""
        plain = caption.replace("(", r"\(").replace(")", r"\)")[: 40 * CHUNK_LENGTH]
        condition = encode(self.engine, clip, plain, warn=lambda message: None)
        return Condition(condition.context[:, :CHUNK_LENGTH].half(), condition.pooled)

    def sample_grids(
        self, objective: Denoising, examples: Mapping[str, Column], codec: Codec | None, cfg: float
    ) -> Grids:
        def pictures(x: Tensor) -> Tensor:
            if codec is None:
                return x / 2 + 0.5
            return decode(self.engine, codec.vae, x.float().cpu().movedim(-1, 1) / codec.scale)

        batch = {name: column[self.shown] for name, column in examples.items()}
        clean = batch.pop("posterior")[:, 0] if codec else signed(batch.pop("pixels"))
        samples = previews.sample(objective, batch, clean.shape[1:], cfg)
        return {
            f"samples_cfg_scale_{cfg:.2f}": pictures(samples),
            "reconstruction": pictures(clean),
            "conditioning": lettered([each.caption for each in self.data.examples[:SHOWN]]),
        } | ({"control": batch["hint"] / 255} if "hint" in batch else {})

    def train(
        self,
        objective: Objective,
        examples: Mapping[str, Column],
        preview: Callable[[], Grids],
        **identity: object,
    ) -> None:
        """Resumes the run in the folder, which must agree in the plan, the data and `identity`."""
        settings = {"kind of model": type(objective).__name__, "data set": self.data.digest}
        folder = RunFolder(self.folder, settings | described(identity) | settings_of(self.plan))
        # float16 would need its loss scaled, and every GPU that is fast at training has bfloat16.
        dtype = self.engine.hardware.dtype((torch.bfloat16,))
        run = Run(self.plan, self.engine.device, dtype, folder, self.report)
        train(objective, examples, run, preview)
