"""How well the starter model follows prompts and outlines that it has never seen.

    python -m benchmarks.starter [--count 200] [--picture sheet.png]

A small network, trained here on drawn scenes, finds the object from a picture alone. Its outline is
compared with the one asked for, and its commonest colour with the one named. The first row of the
result is this judge's own score, on the drawn scenes.
"""

import argparse
import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from diffusion.autoencoding import decode
from diffusion.conditioning import Condition, Conditioning, Control
from diffusion.latent import CELL, Latent
from diffusion.runtime.engine import Engine
from diffusion.sampling.guidance import cfg_sides
from diffusion.sampling.loop import Guider, sample
from diffusion.sampling.noise import Noise
from diffusion.sampling.samplers import SAMPLERS
from diffusion.sampling.schedulers import normal
from diffusion.text.encoder import encode
from diffusion.training.folder import RunFolder
from diffusion.training.loop import Run, train
from diffusion.training.networks import seeded
from diffusion.training.objectives import signed
from diffusion.training.pictures import grid
from diffusion.training.plan import Plan
from diffusion.training.starter.painting import SIZE, rgb, tones
from diffusion.training.starter.scenes import Scene, draw_scene
from diffusion.training.starter.subjects import COLOURS
from diffusion.training.trainer import Batch, Objective
from diffusion.weights.checkpoints import load_checkpoint
from diffusion.weights.controlnets import load_controlnet
from diffusion.weights.files import WeightsFile
from sfumato.folders import BUNDLED

FIRST_UNSEEN_SEED = 10**7


class Judge(Objective):
    """Says which pixels belong to the object."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, width, 8, stride=4, padding=2)
        self.layers = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=reach, dilation=reach)
            for reach in (1, 2, 4, 8, 2, 1)
        )
        self.last = nn.Conv2d(width, 16, 3, padding=1)

    def logits(self, pixels: Tensor) -> Tensor:
        h = self.first(signed(pixels).movedim(-1, 1).to(self.dtype))
        for layer in self.layers:
            h = h + layer(functional.silu(h))
        return functional.pixel_shuffle(self.last(functional.silu(h)), 4)[:, 0].float()

    def draw(self, examples: Batch, generator: torch.Generator) -> Batch:
        return examples

    def forward(self, batch: Batch) -> Tensor:
        logits = self.logits(batch["pixels"])
        return functional.binary_cross_entropy_with_logits(logits, batch["silhouette"] / 255)


def stacked(scenes: list[Scene], field: str) -> Tensor:
    return torch.from_numpy(np.stack([getattr(scene, field) for scene in scenes]))


def trained_judge(engine: Engine, folder: Path | None) -> Judge:
    scenes = [draw_scene(seed, held_out=seed % 6 == 0) for seed in range(2000)]
    examples = {"pixels": stacked(scenes, "picture"), "silhouette": stacked(scenes, "silhouette")}
    with seeded(0):
        judge = Judge()
    plan = Plan(2000, 16, 4e-3, 50, optimizer="muon", decay="linear")
    dtype = engine.hardware.dtype((torch.bfloat16,))
    train(judge, examples, Run(plan, engine.device, dtype, folder and RunFolder(folder, {})))
    return judge.cpu()


def unseen_scenes(count: int) -> list[Scene]:
    """Each has another of the combinations that training leaves out."""
    scenes: dict[str, Scene] = {}
    for seed in itertools.count(FIRST_UNSEEN_SEED):
        scene = draw_scene(seed, held_out=True)
        scenes.setdefault(scene.prompt, scene)
        if len(scenes) == count:
            break
    return list(scenes.values())


def painted(
    engine: Engine, models: Path, scenes: list[Scene], cfg: float, controlled: bool, seed: int
) -> Tensor:
    model, clip, vae = load_checkpoint(WeightsFile.at(models / "checkpoints/starter.safetensors"))
    net = load_controlnet(WeightsFile.at(models / "controlnet/starter_scribble.safetensors"))
    hints = (stacked(scenes, "sketch") / 255)[..., None].expand(-1, -1, -1, 3)
    controls = (Control(net, hints),) if controlled else ()
    prompts = Condition(torch.cat([encode(engine, clip, scene.prompt).context for scene in scenes]))
    positive, negative = (
        Conditioning((replace(side, controls=controls),))
        for side in (prompts, encode(engine, clip, ""))
    )
    guider = Guider(model, cfg_sides(positive, negative, cfg))
    canvas = Latent(torch.zeros(len(scenes), 4, SIZE // CELL, SIZE // CELL))
    sigmas = normal(model.levels, 20)
    latent, _ = sample(engine, guider, canvas, SAMPLERS["euler"], sigmas, Noise(seed))
    return (decode(engine, vae, latent.samples) * 255).round().byte()


def commonest_colour(pixels: Tensor) -> str:
    """Each pixel votes for the colour that has the nearest shade."""
    ends = torch.tensor(np.array([tones(rgb(code)) for code in COLOURS.values()])).float()
    shades = torch.stack([ends[:, 0].lerp(ends[:, 1], lit) for lit in torch.linspace(0.2, 1, 9)], 1)
    votes = torch.cdist(pixels / 255, shades.flatten(0, 1)).argmin(1) // shades.shape[1]
    return list(COLOURS)[int(votes.bincount(minlength=1).argmax())]


@torch.no_grad()
def scores(judge: Judge, pictures: Tensor, scenes: list[Scene]) -> tuple[float, float]:
    found, wanted = judge.logits(pictures) > 0, stacked(scenes, "silhouette") > 0
    overlap = (found & wanted).sum((1, 2)) / (found | wanted).sum((1, 2))
    right = sum(
        bool(mask.any()) and commonest_colour(picture[mask]) == scene.colour
        for picture, mask, scene in zip(pictures, found, scenes, strict=True)
    )
    return right / len(scenes), overlap.mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, choices=range(1, 201), metavar="1..200")
    parser.add_argument("--cfg", type=float, default=2.0)
    parser.add_argument("--models", type=Path, default=BUNDLED / "models")
    parser.add_argument("--judge", type=Path, help="A folder in which to keep the trained judge.")
    parser.add_argument("--picture", type=Path, help="Save the first results here.")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    engine = Engine(options.device)
    judge, scenes = trained_judge(engine, options.judge), unseen_scenes(options.count)
    results = {"drawn scenes": stacked(scenes, "picture")}
    for label, controlled in (("with control", True), ("without control", False)):
        parts = (
            painted(
                engine, options.models, scenes[start : start + 20], options.cfg, controlled, start
            )
            for start in range(0, len(scenes), 20)
        )
        results[label] = torch.cat(list(parts))
    for label, pictures in results.items():
        colours, overlap = scores(judge, pictures, scenes)
        print(f"{label:16} colour right {colours:6.1%}   mean IoU {overlap:.3f}")
    if options.picture:
        rows = [stacked(scenes, "sketch")[..., None].expand(-1, -1, -1, 3), *results.values()]
        grid(torch.cat([row[:10] for row in rows]) / 255, min(10, len(scenes))).save(
            options.picture
        )
    engine.close()


if __name__ == "__main__":
    main()
