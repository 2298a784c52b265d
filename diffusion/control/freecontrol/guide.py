"""The guide picture at every noise level, and which of its prompt's tokens name the subject."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from diffusion.conditioning import Condition, Conditioning
from diffusion.errors import DiffusionError, nan_error
from diffusion.latent import Latent
from diffusion.models import Model
from diffusion.runtime.engine import Engine
from diffusion.sampling.fitting import fitted
from diffusion.sampling.guidance import guided
from diffusion.sampling.noise import first_noise
from diffusion.sampling.solvers import Denoiser
from diffusion.text.chunks import Token, framed, split_into_chunks
from diffusion.text.prompt import parse
from diffusion.text.tokenizer import END, tokenize


@dataclass(frozen=True, eq=False)
class Trajectory:
    sigmas: Sequence[float]
    """Rising."""
    latents: Tensor
    """[levels, pictures, channels, height, width] in the denoiser's units, on the CPU."""

    def at(self, sigma: float) -> Tensor:
        """DDIM moves in straight lines from level to level, so any schedule can read its path."""
        above = min(max(bisect_left(self.sigmas, sigma), 1), len(self.sigmas) - 1)
        low, high = self.sigmas[above - 1], self.sigmas[above]
        return self.latents[above - 1].lerp(self.latents[above], (sigma - low) / (high - low))


@dataclass(frozen=True, eq=False)
class FreeControlGuide:
    trajectory: Trajectory
    condition: Condition
    prompt: str


def inversion(denoise: Denoiser, clean: Tensor, sigmas: Sequence[float]) -> Iterator[Tensor]:
    """DDIM backwards: the latent at each of some rising levels."""
    x = clean * math.hypot(sigmas[0], 1)
    yield x
    for sigma, target in pairwise(sigmas):
        # The network sees the present latent, but is told the level that it is going to.
        shown = x * (math.hypot(target, 1) / math.hypot(sigma, 1))
        x = x.add(shown - denoise(shown, target), alpha=(target - sigma) / target)
        yield x


def invert(
    engine: Engine,
    model: Model,
    condition: Condition,
    latent: Latent,
    steps: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Trajectory:
    table, clean = model.levels.table, latent.samples.float() * model.family.latent_scale
    sigmas = table[torch.linspace(0, len(table) - 1, steps + 1).round().long().unique()].tolist()
    sides = fitted([(Conditioning((condition,)), 1.0)], model, Latent(latent.samples))
    latents = clean.new_empty(len(sigmas), *clean.shape)
    with guided(engine, model, sides, clean.shape) as denoise:
        for done, x in enumerate(inversion(denoise, engine.upload(clean), sigmas)):
            latents[done] = engine.download(x)
            progress(done, len(sigmas) - 1)
    if not latents[-1].isfinite().all():
        raise nan_error(f"Inverting with {model.recipe.source.name}", "It or a LoRA")
    return Trajectory(sigmas, latents)


def noised(model: Model, latent: Latent, seed: int) -> Trajectory:
    """Free, but at high levels little of the picture is left to follow."""
    clean, highest = latent.samples.float() * model.family.latent_scale, model.levels.sigma_max
    return Trajectory(
        (0, highest), torch.stack([clean, clean + highest * first_noise(latent, seed)])
    )


def prompt_tokens(prompt: str) -> list[int]:
    """In the order of the encoded prompt's rows."""
    runs = parse(prompt)
    if any(run.is_embedding for run in runs):
        raise DiffusionError("A guide's prompt cannot use `embedding:`. Describe it in words.")
    chunks = split_into_chunks([Token(n) for n in tokenize(text)] for text, _, _ in runs)
    return [token.id for chunk in chunks for token in framed(chunk, END)]


def subject_places(prompt: str, subject: str) -> list[int]:
    """The places among a prompt's tokens of every occurrence of each word of the subject."""
    tokens, places = prompt_tokens(prompt), set[int]()
    for word in dict.fromkeys(re.findall(r"[^\s,]+", subject)):
        wanted = tokenize(word)
        starts = [n for n in range(len(tokens)) if tokens[n : n + len(wanted)] == wanted]
        if not starts:
            raise DiffusionError(
                f"`subject` has the word {word[:80]!r}, which the guide's prompt {prompt[:200]!r} "
                "lacks. Use words of that prompt, or none to follow the whole picture."
            )
        places.update(start + offset for start in starts for offset in range(len(wanted)))
    return sorted(places)
