"""How well FreeControl makes the starter model follow a shape, with no ControlNet.

    python -m benchmarks.freecontrol_shapes [--weight 600] [--end 0.6] [--picture sheet.png]

Guides are scenes that training never drew, of any subject, place and colour but red. The prompt
asks for a red shape in a meadow, so a result's shape is its red pixels. The score is their
intersection over union with the guide's silhouette, with and without guidance from the same noise.
"""

import argparse
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from diffusion.autoencoding import decode, encode
from diffusion.latent import Latent
from diffusion.runtime.engine import Engine
from diffusion.training.starter.painting import SIZE
from diffusion.training.starter.scenes import Scene, draw_scene
from diffusion.weights.checkpoints import load_checkpoint
from diffusion.weights.files import WeightsFile
from nodes import freecontrol
from nodes.text import encode_prompt
from sfumato.testing import RecordingContext

FIRST_SEED = 10**9
PROMPT = "a red shape in a meadow"
STEPS, INVERSION_STEPS, CFG = 50, 25, 3.0


def unseen_scenes(number: int, first_seed: int = FIRST_SEED) -> list[Scene]:
    scenes = map(draw_scene, count(first_seed))
    return list(islice((scene for scene in scenes if scene.colour != "red"), number))


def overlap(image: Tensor, scene: Scene) -> float:
    red = image[..., 0] - image[..., 1:].amax(-1) > 0.2
    shape = torch.from_numpy(scene.silhouette > 0)
    return float((red & shape).sum() / (red | shape).sum())


def paint(context: RecordingContext, scenes: list[Scene], weight: float, end: float) -> Tensor:
    """[scenes, 3, height, width, RGB]: each guide, then the result without it and with it."""
    checkpoint = context.folders.find("checkpoints", "starter.safetensors")
    model, clip, vae = load_checkpoint(WeightsFile.at(checkpoint))
    prompts = [encode_prompt(context, text, clip) for text in (PROMPT, "")]
    basis = freecontrol.analysis(
        context, model, *prompts, steps=STEPS, cfg=CFG, width=SIZE, height=SIZE, end=end
    )
    rows = []
    for seed, scene in enumerate(scenes):
        picture = torch.from_numpy(scene.picture)[None] / 255
        latent = Latent(encode(context.engine, vae, picture))
        guide = freecontrol.make_guide(context, model, clip, latent, scene.prompt, INVERSION_STEPS)
        inputs = (context, model, basis, guide, *prompts, seed, CFG)
        results = [
            freecontrol.sampler(*inputs, **settings).latent.samples
            for settings in ({"weight": 0, "end": 0}, {"weight": weight, "end": end})
        ]
        rows.append(torch.cat([picture, decode(context.engine, vae, torch.cat(results))]))
    return torch.stack(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guides", type=int, default=50)
    parser.add_argument("--weight", type=float, default=600)
    parser.add_argument("--end", type=float, default=0.6)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--picture", type=Path, help="Where to save the first eight, in columns.")
    options = parser.parse_args()
    scenes, engine = unseen_scenes(options.guides), Engine(options.device)
    with TemporaryDirectory() as base:
        context = RecordingContext(Path(base), engine)
        context.wants_previews = False
        rows = paint(context, scenes, options.weight, options.end)
    engine.close()

    unguided, guided = np.transpose(
        [
            [overlap(image, scene) for image in row[1:]]
            for row, scene in zip(rows, scenes, strict=True)
        ]
    )
    gain = guided - unguided
    print(f"Mean IoU: {unguided.mean():.3f} unguided, {guided.mean():.3f} guided")
    print(f"Gain: {gain.mean():.3f}, standard error {gain.std() / len(gain) ** 0.5:.3f}")
    print(f"Guidance helped for {(gain > 0).sum()} of {len(scenes)} guides")
    if options.picture:
        sheet = rows[:8].permute(1, 2, 0, 3, 4).flatten(2, 3).flatten(0, 1)
        Image.fromarray((sheet * 255).round().byte().numpy()).save(options.picture)


if __name__ == "__main__":
    main()
