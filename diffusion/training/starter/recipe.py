"""Trains the starter model from nothing, within a time limit.

First a VAE learns the scenes. Then the UNet, the text encoder and the ControlNet learn together,
with a sketch for half of each batch: the UNet paints well alone, and learns to obey the sketch.
"""

import multiprocessing
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from diffusion.errors import DiffusionError
from diffusion.latent import CELL
from diffusion.models import ControlNet, Family, Model, Vae
from diffusion.networks.clip import ClipConfig, TextEncoder
from diffusion.networks.controlnet import ControlNetConfig
from diffusion.networks.unet import UNetConfig
from diffusion.networks.vae import Autoencoder, VaeConfig
from diffusion.sampling.levels import NoiseLevels
from diffusion.text.chunks import Token, framed
from diffusion.text.encoder import Clip
from diffusion.text.tokenizer import END, tokenize
from diffusion.training import previews
from diffusion.training.loop import Run, train
from diffusion.training.networks import as_recipe, fresh, loaded, seeded
from diffusion.training.objectives import Denoising, Reconstruction, signed
from diffusion.training.pictures import grid, loss_plot
from diffusion.training.plan import Plan
from diffusion.training.starter.painting import SIZE
from diffusion.training.starter.scenes import UNKNOWN, Scenes, draw_scenes
from diffusion.weights.files import WeightsFile
from diffusion.weights.saving import save_checkpoint, save_controlnet, save_vae
from diffusion.weights.vaes import load_vae

VAE = VaeConfig(widths=(16, 48, 96, 128), blocks=1, groups=4)
TEXT = ClipConfig(width=32, layers=2, heads=2, hidden_width=128)
UNET = UNetConfig(
    widths=(96, 128),
    encoder_depths=((0,), (1,)),
    decoder_depths=((1, 1), (1, 0)),
    context_width=TEXT.width,
    heads=None,
    head_width=32,
    groups=8,
)
CONTROL = ControlNetConfig(UNET, hint_widths=(16, 32, 64, 96))
LEVELS = NoiseLevels("v")

_PLAN = Plan(
    optimizer="muon",
    learning_rate=2e-3,
    warmup=60,
    decay="linear",
    betas=(0.9, 0.99),
    weight_decay=0.05,
    ema=0.99,
)
_DRAWING_SHARE, _VAE_SHARE, _LAST_SECONDS = 0.14, 0.36, 4
_CHUNK, _SHOWN = 64, 16


# cuDNN's attention would spend seconds compiling for each shape.
@sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
def train_starter(
    folder: Path, run: Run, seconds: float, scenes: int, say: Callable[[str], None]
) -> None:
    """Of `run`'s plan, only the seed, the batch size, `capture` and the most steps apply.

    A VAE that the folder already holds is kept, and its time goes to the rest.
    """
    if (folder / "starter.safetensors").exists():
        raise DiffusionError(f"{folder} already holds a starter model. Choose another folder.")
    end = time.monotonic() + seconds - _LAST_SECONDS
    plan = replace(_PLAN, seed=run.plan.seed, steps=run.plan.steps, capture=run.plan.capture)

    def stage(share: float, batch_size: int) -> Run:
        left = max(end - time.monotonic(), 1)
        return replace(run, plan=replace(plan, seconds=share * left, batch_size=batch_size))

    folder.mkdir(parents=True, exist_ok=True)
    pixels, sketches, captions = _scenes(scenes, _DRAWING_SHARE * seconds, run.device)
    say(f"Drew {len(pixels):,} scenes")

    if not (vae_file := folder / "starter_vae.safetensors").exists():
        objective = Reconstruction(fresh(VAE, plan.seed), beta=0.03, distance=_distance)
        losses = train(
            objective,
            {"pixels": pixels[_SHOWN:]},
            stage(_VAE_SHARE, max(run.plan.batch_size // 12, 3)),
        )
        save_vae(vae_file, Vae(as_recipe(VAE, objective.vae)))
        say(f"Trained the VAE for {len(losses):,} steps")
    saved_vae = load_vae(WeightsFile.at(vae_file))
    vae = loaded(saved_vae.recipe).to(run.device, run.dtype)
    posterior, scale = _posteriors(vae, pixels)
    rebuilt = _decoded(vae, posterior[:_SHOWN, 0] / scale)
    error = (rebuilt - pixels[:_SHOWN] / 255).square().mean()
    say(f"It rebuilds unseen scenes at {-10 * error.log10():.1f} dB")

    with seeded(plan.seed):
        text = TEXT.build()
        nn.init.normal_(text.tokens.weight, std=0.25)
    unet, control = fresh(UNET, plan.seed), fresh(CONTROL, plan.seed + 1)
    tokens = _tokens(captions).to(run.device)
    denoising = Denoising(
        unet,
        LEVELS,
        embed=TextContext(text),
        blank={"context": _tokens([""])[0]},
        dropped=0.1,
        control=control,
        hinted=0.5,
    )
    examples = {"posterior": posterior, "context": tokens, "hint": sketches}
    seen = {name: column[_SHOWN:] for name, column in examples.items()}
    losses = train(denoising, seen, stage(1, run.plan.batch_size))
    say(f"Trained the UNet, the text encoder and the ControlNet for {len(losses):,} steps")

    _forget_untaught_words(text, tokens)
    family = Family("Starter", scale)
    model = Model(as_recipe(UNET, unet), family, LEVELS)
    clip = Clip((as_recipe(TEXT, text),), family)
    save_checkpoint(folder / "starter.safetensors", model, clip, saved_vae)
    net = ControlNet(as_recipe(CONTROL, control), family)
    save_controlnet(folder / "starter_scribble.safetensors", net)

    loss_plot(losses).save(folder / "loss.png")
    shown = {name: column[:_SHOWN] for name, column in examples.items()}
    rows = [pixels[:_SHOWN] / 255, rebuilt, (sketches[:_SHOWN] / 255).expand_as(rebuilt)]
    for hinted in (True, False):
        shape = (SIZE // CELL, SIZE // CELL, VAE.latent_channels)
        rows.append(_decoded(vae, previews.sample(denoising, shown, shape, 2.5, hinted) / scale))
    grid(torch.cat(rows), _SHOWN).save(folder / "samples.png")


def _scenes(count: int, seconds: float, device: torch.device) -> tuple[Tensor, Tensor, list[str]]:
    """Pictures, sketches and captions, drawn on every core until there are enough or time is up."""
    end = time.monotonic() + seconds
    chunks: list[Scenes] = []
    seeds = [range(start, start + _CHUNK) for start in range(0, count, _CHUNK)]
    with multiprocessing.Pool() as pool:
        for chunk in pool.imap(draw_scenes, seeds):
            chunks.append(chunk)
            if time.monotonic() > end:
                break
    pictures = torch.cat([torch.from_numpy(chunk.pictures).to(device) for chunk in chunks])
    sketches = torch.cat([torch.from_numpy(chunk.sketches).to(device) for chunk in chunks])
    return pictures, sketches[..., None], [text for chunk in chunks for text in chunk.captions]


def _distance(error: Tensor) -> Tensor:
    """Squares keep small things such as eyes, and differences between neighbours keep edges."""
    edges = error.diff(dim=1).abs().sum() + error.diff(dim=2).abs().sum()
    return error.abs().sum() + 2 * error.square().sum() + edges / 2


@torch.no_grad()
def _posteriors(vae: Autoencoder, pixels: Tensor) -> tuple[Tensor, float]:
    """In the denoiser's units, with the scale that gives those."""
    dtype = vae.quant_conv.weight.dtype
    parts = [torch.stack(vae.encode(signed(part).to(dtype)), 1) for part in pixels.split(256)]
    mean, log_variance = torch.cat(parts).float().unbind(1)
    scale = round(mean.square().mean().rsqrt().item(), 4)
    return scale * torch.stack([mean, (log_variance / 2).exp()], 1), scale


@torch.no_grad()
def _decoded(vae: Autoencoder, latents: Tensor) -> Tensor:
    return (vae.decode(latents.to(vae.quant_conv.weight.dtype)).float() / 2 + 0.5).clamp(0, 1)


def _tokens(captions: list[str]) -> Tensor:
    rows = {
        caption: [token.id for token in framed(list(map(Token, tokenize(caption))), END)]
        for caption in set(captions)
    }
    return torch.from_numpy(np.array([rows[caption] for caption in captions]))


class TextContext(nn.Module):
    def __init__(self, encoder: TextEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, tokens: Tensor) -> Tensor:
        return self.encoder.forward(tokens)[0]


@torch.no_grad()
def _forget_untaught_words(encoder: TextEncoder, taught: Tensor) -> None:
    """Every other word reads as the captions' stray one, which the model has learnt to ignore."""
    table, known = encoder.tokens.weight, taught.unique()
    kept = table[known]
    table[:] = table[tokenize(UNKNOWN)[0]].clone()
    table[known] = kept
