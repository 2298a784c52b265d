"""What each kind of model is trained to minimise. Pictures arrive as uint8, channels last."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffusion.networks import tutorial
from diffusion.networks.controlnet import ControlNetwork
from diffusion.networks.denoising import DenoisingNetwork
from diffusion.networks.vae import Autoencoder
from diffusion.networks.variations import Variation
from diffusion.sampling.levels import NoiseLevels
from diffusion.sampling.uvit import ContinuousLevels
from diffusion.training.trainer import Batch, Objective


def signed(pictures: Tensor) -> Tensor:
    return pictures / 127.5 - 1


def _noise(shape: torch.Size, generator: torch.Generator) -> Tensor:
    return torch.randn(shape, generator=generator, device=generator.device)


def _choices(count: int, among: int, generator: torch.Generator) -> Tensor:
    return torch.randint(among, (count,), generator=generator, device=generator.device)


def _trained_levels(levels: NoiseLevels) -> Tensor:
    """Rows of (timestep, signal's amplitude, noise's amplitude), all equally likely."""
    if isinstance(levels, ContinuousLevels):
        timesteps = ((torch.arange(2**15) + 0.5) * 999 / 2**15).tolist()
        sigmas = torch.tensor([levels.sigma(timestep) for timestep in timesteps])
    else:
        sigmas = levels.table
        timesteps = [levels.timestep(sigma) for sigma in sigmas.tolist()]
    signal = (1 + sigmas**2).rsqrt()
    return torch.stack([torch.tensor(timesteps), signal, signal * sigmas], dim=1)


class Denoising(Objective):
    """Mean squared error on the model's kind of prediction, at a uniformly drawn time.

    Examples have `pixels`, or a `posterior` [2, height, width, channels] of mean and deviation.
    They have a `context`, which passes through `embed`, and may have a `label` and a `hint`.
    A `dropped` share of them have their conditions replaced by those in `blank`.
    """

    table: Tensor

    def __init__(
        self,
        denoiser: DenoisingNetwork,
        levels: NoiseLevels,
        *,
        embed: nn.Module | None = None,
        blank: Mapping[str, Tensor] | None = None,
        dropped: float = 0.0,
        control: ControlNetwork | None = None,
        only_mid_control: bool = False,
        hinted: float = 1.0,
    ) -> None:
        super().__init__()
        self.denoiser, self.control, self.embed = denoiser, control, embed or nn.Identity()
        self.levels, self.blank, self.dropped = levels, dict(blank or {}), dropped
        self.only_mid_control, self.hinted = only_mid_control, hinted
        self.register_buffer("table", _trained_levels(levels), persistent=False)

    def draw(self, examples: Batch, generator: torch.Generator) -> Batch:
        batch = dict(examples)
        if "pixels" in batch:
            clean = signed(batch.pop("pixels"))
        else:
            mean, deviation = batch.pop("posterior").float().unbind(1)
            clean = mean.addcmul(deviation, _noise(mean.shape, generator))
        noise, count = _noise(clean.shape, generator), len(clean)
        levels = self.table[_choices(count, len(self.table), generator)]
        signal, spread = levels[:, 1:].T[..., None, None, None]
        targets = {"eps": noise, "v": signal * noise - spread * clean, "x0": clean}
        dropped = torch.rand(count, generator=generator, device=clean.device) < self.dropped
        for name, value in self.blank.items():
            self.blank[name] = value = value.to(batch[name])
            batch[name] = torch.where(dropped.view(-1, *[1] * value.ndim), value, batch[name])
        return batch | {
            "noisy": signal * clean + spread * noise,
            "timestep": levels[:, 0],
            "target": targets[self.levels.prediction],
        }

    def forward(self, batch: Batch) -> Tensor:
        prediction = self.predict(batch["noisy"], batch["timestep"], batch, self.hinted)
        return functional.mse_loss(prediction, batch["target"])

    def predict(self, x: Tensor, timestep: Tensor, batch: Batch, hinted: float = 1.0) -> Tensor:
        """The network's output, with control on the first `hinted` share of the rows."""
        x, context = x.to(self.dtype), self.embed(batch["context"]).to(self.dtype)
        label = batch["label"].to(self.dtype) if "label" in batch else None
        steering = []
        if self.control is not None and (rows := round(hinted * len(x))):
            hint = (batch["hint"][:rows].to(self.dtype) / 255).expand(-1, -1, -1, 3).contiguous()
            first_labels = None if label is None else label[:rows]
            fixed = self.control.prepare(hint, context[:rows], first_labels)
            residuals = self.control(x[:rows], timestep[:rows], fixed)
            steering.append(_Residuals(residuals[-1:] if self.only_mid_control else residuals))
        output: Tensor = self.denoiser(
            x, timestep, self.denoiser.prepare(context, label), *steering
        )
        return output.float()


@dataclass(frozen=True)
class _Residuals(Variation):
    """Added to the first rows of the last skips."""

    residuals: list[Tensor]

    def steer(self, skips: list[Tensor]) -> list[Tensor]:
        steered = skips[: -len(self.residuals)]
        for skip, residual in zip(skips[len(steered) :], self.residuals, strict=True):
            if unhinted := len(skip) - len(residual):
                residual = functional.pad(residual, (0, 0, 0, 0, 0, 0, 0, unhinted))
            steered.append(skip + residual)
        return steered


class OneHot(nn.Module):
    """From class numbers to the context that a U-ViT takes."""

    def __init__(self, labels: int) -> None:
        super().__init__()
        self.labels = labels

    def forward(self, numbers: Tensor) -> Tensor:
        return numbers[:, None, None] == torch.arange(self.labels, device=numbers.device)


class Reconstruction(Objective):
    """A distance between `pixels` and their decoding, plus beta times the posterior's KL.

    `distance` takes the difference and returns its cost, summed over the batch.
    """

    def __init__(
        self,
        vae: Autoencoder,
        beta: float,
        distance: Callable[[Tensor], Tensor] = lambda error: error.abs().sum(),
    ) -> None:
        super().__init__()
        self.vae, self.beta, self.distance = vae, beta, distance

    def draw(self, examples: Batch, generator: torch.Generator) -> Batch:
        count, *sides, _ = examples["pixels"].shape
        cells = (side >> len(self.vae.encoder.down) - 1 for side in sides)
        shape = torch.Size((count, *cells, self.vae.post_quant_conv.in_features))
        return {"pixels": signed(examples["pixels"]), "noise": _noise(shape, generator)}

    def forward(self, batch: Batch) -> Tensor:
        pixels = batch["pixels"]
        mean, log_variance = (part.float() for part in self.vae.encode(pixels.to(self.dtype)))
        latent = mean.addcmul((log_variance / 2).exp(), batch["noise"])
        error = self.vae.decode(latent.to(self.dtype)) - pixels
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
        return (self.distance(error) + self.beta * divergence) / len(pixels)


class NextStep(Objective):
    """The tutorial's: from a picture at one step, predict it at the next, with the same noise."""

    def __init__(self, denoiser: tutorial.TutorialDenoiser) -> None:
        super().__init__()
        self.denoiser = denoiser

    def draw(self, examples: Batch, generator: torch.Generator) -> Batch:
        picture = signed(examples["pixels"])
        noise = _noise(picture.shape, generator)
        step = _choices(len(picture), tutorial.STEPS, generator)
        now, following = (tutorial.mix(picture, noise, step + ahead) for ahead in (0, 1))
        return {"now": now, "step": step, "following": following}

    def forward(self, batch: Batch) -> Tensor:
        prediction = self.denoiser(batch["now"].to(self.dtype), batch["step"])
        return functional.mse_loss(prediction.float(), batch["following"])
