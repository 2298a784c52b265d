from dataclasses import replace
from typing import get_args

import pytest
import torch

from diffusion.errors import DiffusionError
from diffusion.networks import uvit
from diffusion.networks.uvit import UViTConfig
from diffusion.runtime.loading import file_shapes
from diffusion.sampling.uvit import ContinuousLevels, DiscreteLevels
from diffusion.training.networks import loaded, seeded
from diffusion.weights.checkpoints import load_checkpoint
from diffusion.weights.files import WeightsFile
from tests import conformance

LARGE = UViTConfig(channels=4, width=1024, layers=21, heads=16, labels=1001, null_label=True)
HUGE = replace(LARGE, width=1152, layers=29, final_conv="none")
COCO = UViTConfig(channels=4, context_width=768)
PUBLISHED = [
    (UViTConfig(), 44_255_328, 1),
    (UViTConfig(size=64, patch=4), 44_292_228, 1),
    (UViTConfig(64, 3, 4, 768, 17, 12, labels=1000), 130_940_292, 1),
    (UViTConfig(64, 3, 4, 1024, 21, 16, labels=1000), 286_827_652, 1),
    (LARGE, 286_763_172, 0.18215),
    (replace(LARGE, size=64, patch=4), 286_861_524, 0.18215),
    (HUGE, 500_832_016, 0.18215),
    (replace(HUGE, size=64, patch=4), 500_942_656, 0.18215),
    (COCO, 44_692_644, 0.23010),
    (replace(COCO, layers=17), 58_345_636, 0.23010),
]
SWITCHES = {
    "skip": uvit.Skip,
    "time": uvit.Time,
    "final_conv": uvit.FinalConv,
    "patching": uvit.Patching,
    "positions": uvit.Positions,
}
ABLATIONS = [{name: value} for name, kind in SWITCHES.items() for value in get_args(kind)[1:]]
TINY = UViTConfig(size=8, patch=4, width=16, layers=3, heads=2, labels=3)


@pytest.mark.parametrize(("config", "parameters", "scale"), PUBLISHED)
def test_published_models_are_counted_and_recognised(tmp_path, config, parameters, scale):
    with torch.device("meta"):
        network = config.build()
    assert sum(parameter.numel() for parameter in network.parameters()) == parameters

    hollow = {key: torch.zeros(()).expand(shape) for key, shape in file_shapes(network).items()}
    torch.save(hollow, tmp_path / "uvit.pth")
    model = load_checkpoint(WeightsFile.at(tmp_path / "uvit.pth")).model
    discrete = config.width == HUGE.width or config.context_width
    assert model.recipe.config == config
    assert model.family.latent_scale == scale
    assert model.levels == (DiscreteLevels() if discrete else ContinuousLevels())


@pytest.mark.parametrize("name", ["cifar10_small", "imagenet256_large", "mscoco_small"])
def test_matches_the_authors_code(tmp_path, name):
    case = conformance.reference(f"uvit_{name}")
    torch.save(conformance.weights(f"uvit_{name}"), tmp_path / "uvit.pth")
    network = loaded(load_checkpoint(WeightsFile.at(tmp_path / "uvit.pth")).model.recipe)
    context = case.get("in.context", torch.zeros(len(case["in.x"]), 1, 1))
    if "in.y" in case:
        context = torch.eye(1001)[case["in.y"], None]
    with torch.no_grad():
        eps = network(case["in.x"].movedim(1, -1), case["in.t"], network.prepare(context))
    conformance.assert_matches(eps.movedim(-1, 1), case["out.eps"])
    (tmp_path / "uvit.pth").unlink()


def output(config, time=(10.0, 500.0), labels=(0, 1)):
    with seeded(0):
        x = torch.randn(2, 8, 8, 3)
        network = config.build()
    return network, network(x, torch.tensor(time), network.prepare(torch.eye(3)[labels, None]))


@pytest.mark.parametrize("switch", [*ABLATIONS, {"time_mlp": True}], ids=str)
def test_each_ablation_changes_the_network_and_uses_all_of_it(switch):
    config = replace(TINY, **switch)
    network, eps = output(config)
    assert eps.shape == (2, 8, 8, 3)
    assert not torch.equal(eps, output(TINY)[1])
    assert not torch.equal(eps, output(config, time=(20.0, 500.0))[1])
    eps.square().sum().backward()
    assert all(parameter.grad.any() for parameter in network.parameters())


def test_a_pictures_conditions_are_adjacent_rows():
    together = output(TINY, labels=(0, 2, 1, 2))[1]
    torch.testing.assert_close(together[::2], output(TINY)[1])


@pytest.mark.parametrize("sizes", [{"layers": 4}, {"patch": 3}, {"heads": 3}, {"context_width": 8}])
def test_impossible_sizes_are_refused(sizes):
    with pytest.raises(DiffusionError, match="A U-ViT needs"):
        replace(TINY, **sizes)
