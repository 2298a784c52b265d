import numpy as np
import torch

from diffusion.text.tokenizer import tokenize
from diffusion.training.loop import Run
from diffusion.training.networks import loaded
from diffusion.training.plan import Plan
from diffusion.training.starter import recipe
from diffusion.training.starter.scenes import draw_scene
from diffusion.weights.checkpoints import load_checkpoint
from diffusion.weights.controlnets import load_controlnet
from diffusion.weights.files import WeightsFile


def test_a_scene_follows_from_its_seed_and_its_sketch_from_its_subject():
    assert (draw_scene(5).picture == draw_scene(5).picture).all()
    scenes = [draw_scene(seed) for seed in range(30)]
    assert all(0.02 < scene.silhouette.mean() / 255 < 0.7 for scene in scenes)

    def box(drawing):
        return np.percentile(np.nonzero(drawing), (0, 100), axis=1)

    assert np.median([abs(box(s.sketch) - box(s.silhouette)).max() for s in scenes]) <= 3


def test_the_recipe_writes_ordinary_files_within_25_megabytes(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "_SHOWN", 1)
    monkeypatch.setattr(recipe, "_CHUNK", 4)
    monkeypatch.setattr(recipe.previews, "STEPS", 1)
    run = Run(Plan(steps=1, batch_size=2), torch.device("cpu"), torch.float32)
    recipe.train_starter(tmp_path, run, seconds=600, scenes=4, say=print)

    files = [WeightsFile.at(tmp_path / f"starter{end}.safetensors") for end in ("", "_scribble")]
    assert sum(file.size for file in files) <= 25e6
    (model, clip, vae), control = load_checkpoint(files[0]), load_controlnet(files[1])
    assert (model.recipe.config, vae.recipe.config) == (recipe.UNET, recipe.VAE)
    assert control.family == model.family
    words = loaded(clip.encoders[0]).tokens.weight[tokenize("zebra something a")]
    assert torch.equal(words[0], words[1])
    assert not torch.equal(words[0], words[2])
