from contextlib import closing
from dataclasses import replace

import pytest
import torch

from diffusion.errors import DiffusionError
from diffusion.networks.controlnet import Task
from diffusion.networks.unicontrol import TASKS, UniControlConfig
from diffusion.recipe import Recipe
from diffusion.runtime.engine import Engine
from diffusion.text.encoder import encode
from diffusion.weights.controlnets import load_controlnet
from diffusion.weights.files import WeightsFile
from diffusion.weights.parts import InMemory
from diffusion.weights.saving import save_controlnet
from nodes.control import apply_control_net, unicontrol_task
from tests import adapters, conformance, tiny
from tests.studio import assert_same, prompt, random, studio_fixture  # noqa: F401


def test_the_original_codes_residuals():
    case = conformance.reference("unicontrol")
    tensors = conformance.weights("unicontrol")
    tensors = {key.removeprefix("control_model."): tensor for key, tensor in tensors.items()}
    recipe = Recipe(UniControlConfig(), InMemory("unicontrol", tensors))
    x, hint = case["in.x"].movedim(1, -1), (case["in.hint_noise"] > 0).float().movedim(1, -1)
    embedding = case["in.task_embedding"].reshape(1, -1)
    with closing(Engine("cpu", "fp32")) as engine, engine.lease(recipe, plain=True) as network:
        for name in ("v11_canny", "v11_inpainting", "v1_canny"):
            version, kind = name.split("_")
            task = Task(TASKS.index(kind), embedding, "1.1" if version == "v11" else "1.0")
            prepared = network.prepare(hint, case["in.context"], None, task)
            residuals = network(x, case["in.t"], prepared)
            assert len(residuals) == 13
            for number, residual in enumerate(residuals):
                expected = case[f"out.{name}.{number}"]
                conformance.assert_matches(residual.movedim(-1, 1)[:, ::16], expected)


def test_every_task_and_version_gives_its_own_picture(studio, tmp_path):
    save_controlnet(tmp_path / "f", adapters.unicontrol())
    net, pictures = load_controlnet(WeightsFile.at(tmp_path / "f")), set()
    for task, version in [*((task, "1.1") for task in TASKS), ("canny", "1.0")]:
        chosen = unicontrol_task(studio.context, net, studio.clip, task, version)
        positive, _ = apply_control_net(prompt(1), control_net=chosen, image=random(1, 72, 72, 3))
        pictures.add(studio.sample(positive=positive, steps=1).samples.sum().item())
    assert len(pictures) == 14


def test_the_task_embedding_is_token_zero_of_the_last_layer(studio):
    skipping = replace(studio.clip, last_layer=-2)
    net = unicontrol_task(studio.context, adapters.unicontrol(), skipping, "depth")
    context = encode(studio.context.engine, studio.clip, "depth map to image").context
    assert_same(net.task.embedding, context[:, 0])


def test_a_task_is_for_unicontrol_alone_and_unicontrol_needs_one(studio):
    with pytest.raises(ValueError, match="not a UniControl model"):
        unicontrol_task(studio.context, tiny.control(), studio.clip)
    hint = torch.zeros(1, 72, 72, 3)
    positive, _ = apply_control_net(prompt(1), control_net=adapters.unicontrol(), image=hint)
    with pytest.raises(DiffusionError, match="UniControlTask"):
        studio.sample(positive=positive)
