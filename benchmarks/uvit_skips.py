"""Compares class-conditional U-ViTs of Fashion-MNIST, such as one with and one without long skips.

    python -m benchmarks.uvit_skips /usr/share/datasets/fashion-mnist A.safetensors B.safetensors

Reports each model's loss on the test pictures, and the Fréchet distance of its samples from them.
docs/training.md has the commands that train the models.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor

from diffusion.models import Model
from diffusion.runtime.engine import Engine
from diffusion.training.datasets import Dataset
from diffusion.training.frechet import VisionFeatures, frechet_distance
from diffusion.training.networks import loaded
from diffusion.training.objectives import Denoising, OneHot
from diffusion.training.pictures import grid
from nodes import uvit
from nodes.evaluation import dataset_images
from nodes.sampling import k_sampler
from nodes.training import training_data
from sfumato.folders import DiskFolders
from sfumato.settings import Settings
from sfumato.testing import RecordingContext

SIZE, CLASSES, FEATURE_SIZE = 28, 10, 112


@torch.no_grad()
def loss_on(data: Dataset, model: Model, count: int = 2000) -> float:
    """Every model meets the same noise at the same times."""
    objective = Denoising(loaded(model.recipe), model.levels, embed=OneHot(CLASSES + 1))
    examples, generator, losses = data.examples[:count], torch.Generator().manual_seed(0), []
    pixels = torch.stack([torch.from_numpy(example.picture()) for example in examples])
    labels = torch.tensor([int(str(example.kind)) for example in examples])
    for grey, context in zip(pixels.split(100), labels.split(100), strict=True):
        batch = {"pixels": grey[..., None].expand(-1, -1, -1, 3), "context": context}
        losses.append(objective(objective.draw(batch, generator)))
    return torch.stack(losses).mean().item()


def samples(context: RecordingContext, model: Model, each: int) -> Tensor:
    """[class, sample, height, width, RGB], without guidance."""
    inputs = {"steps": 20, "cfg": 1, "sampler_name": "dpm_solver", "scheduler": "dpm_solver"}
    inputs["latent_image"] = uvit.uvit_latent(model, each)
    latents = (
        k_sampler(context, model, label, **inputs, **uvit.class_label(model, label)._asdict())
        for label in range(CLASSES)
    )
    return torch.stack([uvit.pixel_decode(latent) for latent in latents])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument(
        "--pictures", type=Path, help="A folder for a grid of each model's samples."
    )
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    context = RecordingContext(options.data, Engine(options.device))
    context.folders, context.wants_previews = (
        DiskFolders(Settings(input_directory=options.data)),
        False,
    )
    train, test = (
        training_data(context, f"{part}-images-idx3-ubyte.gz") for part in ("train", "t10k")
    )
    vision = VisionFeatures(context.engine, "facebook/dinov2-small", FEATURE_SIZE)
    reference = vision(dataset_images(test, options.count, SIZE), lambda count: None)

    def distance(pictures: Tensor) -> str:
        features = vision(pictures, lambda count: None)
        return f"Fréchet distance {frechet_distance(features, reference):.0f}"

    print("training pictures:", distance(dataset_images(train, options.count, SIZE)), flush=True)
    for path in options.models:
        model = uvit.load_uvit(path)
        pictures = samples(context, model, options.count // CLASSES)
        print(
            f"{path.name}: loss {loss_on(test, model):.4f},",
            distance(pictures.flatten(0, 1)),
            flush=True,
        )
        if options.pictures:
            sheet = grid(pictures[:, :4].transpose(0, 1).flatten(0, 1), CLASSES)
            sheet.save(options.pictures / f"{path.stem}.png")
    context.engine.close()


if __name__ == "__main__":
    main()
