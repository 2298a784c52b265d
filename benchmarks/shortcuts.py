"""What each shortcut saves, and how far it moves the picture.

python -m benchmarks.shortcuts [--checkpoint FILE --size 512 --cfg 7] [--pictures 16] [--device cpu]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor

from diffusion.autoencoding import decode
from diffusion.conditioning import Conditioning
from diffusion.latent import CELL, Latent
from diffusion.models import Model
from diffusion.runtime.engine import Engine
from diffusion.sampling.guidance import cfg_sides
from diffusion.sampling.loop import Guider, sample
from diffusion.sampling.noise import Noise
from diffusion.sampling.samplers import SAMPLERS, schedule
from diffusion.sampling.schedulers import SCHEDULERS
from diffusion.text.encoder import encode
from diffusion.training.starter.painting import SIZE
from diffusion.training.starter.scenes import draw_scenes
from diffusion.weights.checkpoints import load_checkpoint
from diffusion.weights.files import WeightsFile
from nodes.model_patches import limit_guidance, reuse_features
from sfumato.folders import BUNDLED

SHORTCUTS: dict[str, Callable[[Model], Model]] = {
    "None": lambda model: model,
    "`ReuseFeatures`, interval 2": lambda model: reuse_features(model, 2),
    "`ReuseFeatures`, interval 3": lambda model: reuse_features(model, 3),
    "`LimitGuidance`, 0 to 0.6": lambda model: limit_guidance(model, 0, 0.6),
    "`LimitGuidance`, 0 to 0.3": lambda model: limit_guidance(model, 0, 0.3),
    "Both, at their defaults": lambda model: limit_guidance(reuse_features(model)),
}
HALF_THE_STEPS = "None, with half the steps"


def measure(engine: Engine, options: argparse.Namespace) -> None:
    model, clip, vae = load_checkpoint(WeightsFile.at(options.checkpoint))
    blank, *prompts = (
        Conditioning((encode(engine, clip, text),))
        for text in ("", *draw_scenes(range(options.pictures)).captions)
    )
    latent = Latent(torch.zeros(1, 4, options.size // CELL, options.size // CELL))

    def run(model: Model, steps: int, seed: int) -> tuple[float, Tensor]:
        sigmas = schedule(SCHEDULERS["normal"], model.levels, steps)
        guider = Guider(model, cfg_sides(prompts[seed], blank, options.cfg))
        start = time.perf_counter()
        result, _ = sample(engine, guider, latent, SAMPLERS["euler"], sigmas, Noise(seed))
        return time.perf_counter() - start, decode(engine, vae, result.samples)

    rows = {name: (change(model), options.steps) for name, change in SHORTCUTS.items()}
    rows[HALF_THE_STEPS] = (model, options.steps // 2)
    for changed, _ in rows.values():
        run(changed, 4, 0)  # Loads the weights and captures the graphs.
    # Rows take turns, so that a busy machine slows all alike.
    runs = [{name: run(*row, seed) for name, row in rows.items()} for seed in range(len(prompts))]

    print("| Shortcut | Sampling | Gain | Mean PSNR | Lowest PSNR |\n|---|---|---|---|---|")
    for name in rows:
        seconds = statistics.median(each[name][0] for each in runs)
        gain = statistics.median(each["None"][0] / each[name][0] for each in runs)
        errors = torch.stack([(each[name][1] - each["None"][1]).square().mean() for each in runs])
        psnr = -10 * errors.log10()
        print(
            f"| {name} | {1000 * seconds:.0f} ms | {gain:.2f}x "
            f"| {psnr.mean():.1f} dB | {psnr.min():.1f} dB |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    starter = BUNDLED / "models/checkpoints/starter.safetensors"
    parser.add_argument("--checkpoint", type=Path, default=starter)
    parser.add_argument("--size", type=int, default=SIZE)
    parser.add_argument("--cfg", type=float, default=2.5)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--pictures", type=int, default=16)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    with closing(Engine(options.device, options.precision)) as engine:
        measure(engine, options)


if __name__ == "__main__":
    main()
