"""OpenPose's networks (Cao et al., 2017; Simon et al., 2017). They take BGR, from -0.5 to 0.5."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffusion.annotators.networks.common import FullPrecision, conv

# Each layer's name and its width, in units of the first layer's.
VGG = {"1_1": 1, "1_2": 1, "2_1": 2, "2_2": 2, "3_1": 4, "3_2": 4, "3_3": 4, "3_4": 4, "4_1": 8}
BODY_TRUNK = VGG | {"4_2": 8, "4_3_CPM": 4, "4_4_CPM": 2}
DETAIL_TRUNK = VGG | dict.fromkeys(("4_2", "4_3", "4_4", "5_1", "5_2"), 8) | {"5_3_CPM": 2}
POOLED = ("conv1_2", "conv2_2", "conv3_4")
LATER_STAGES = range(2, 7)


@dataclass(frozen=True)
class BodyConfig(FullPrecision):
    unit: int = 64

    def build(self) -> "BodyNetwork":
        return BodyNetwork(self.unit)


@dataclass(frozen=True)
class DetailConfig(FullPrecision):
    """The network for a hand (21 points) or a face (70)."""

    points: int
    unit: int = 64

    def build(self) -> "DetailNetwork":
        return DetailNetwork(self.points + 1, self.unit)


class PoseMachine(nn.Module):
    """Chains of convolutions. The files name every layer at the top level."""

    def __init__(self, trunk: dict[str, int], unit: int) -> None:
        super().__init__()
        self.width = 2 * unit
        self.trunk = self.chain(3, {f"conv{name}": (n * unit, 3) for name, n in trunk.items()})

    def chain(self, inputs: int, layers: dict[str, tuple[int, int]]) -> list[str]:
        for name, (outputs, kernel) in layers.items():
            self.add_module(name, conv(inputs, outputs, kernel))
            inputs = outputs
        return list(layers)

    def refinement(self, suffix: str, earlier_maps: int, maps: int) -> list[str]:
        sizes = [*[(self.width, 7)] * 5, (self.width, 1), (maps, 1)]
        layers = {f"Mconv{i}_{suffix}": size for i, size in enumerate(sizes, 1)}
        return self.chain(self.width + earlier_maps, layers)

    def run(self, names: Sequence[str], x: Tensor) -> Tensor:
        """A ReLU follows each layer but the last."""
        for name in names[:-1]:
            x = self.get_submodule(name)(x).relu_()
            if name in POOLED:
                x = functional.max_pool2d(x, 2)
        output: Tensor = self.get_submodule(names[-1])(x)
        return output


class BodyNetwork(PoseMachine):
    def __init__(self, unit: int) -> None:
        super().__init__(BODY_TRUNK, unit)
        branches = {"L1": 38, "L2": 19}
        first = []
        for branch, maps in branches.items():
            sizes = [*[(self.width, 3)] * 3, (8 * unit, 1), (maps, 1)]
            layers = {f"conv5_{i}_CPM_{branch}": size for i, size in enumerate(sizes, 1)}
            first.append(self.chain(self.width, layers))
        both = sum(branches.values())
        self.stages = [first] + [
            [self.refinement(f"stage{n}_{branch}", both, maps) for branch, maps in branches.items()]
            for n in LATER_STAGES
        ]

    def forward(self, x: Tensor) -> Tensor:
        """38 channels of limb fields, then 19 heat maps, at an eighth of the size."""
        features = x = self.run(self.trunk, x).relu_()
        for branches in self.stages:
            fields, heat = (self.run(branch, x) for branch in branches)
            x = torch.cat([fields, heat, features], 1)
        # The published PyTorch model has this one ReLU too many, and ControlNet learned from it.
        return torch.cat([fields, heat.relu()], 1)


class DetailNetwork(PoseMachine):
    def __init__(self, maps: int, unit: int) -> None:
        super().__init__(DETAIL_TRUNK, unit)
        first = self.chain(self.width, {"conv6_1_CPM": (8 * unit, 1), "conv6_2_CPM": (maps, 1)})
        self.stages = [first] + [self.refinement(f"stage{n}", maps, maps) for n in LATER_STAGES]

    def forward(self, x: Tensor) -> Tensor:
        """A heat map for each point and one for the background, at an eighth of the size."""
        features = x = self.run(self.trunk, x).relu_()
        for stage in self.stages:
            heat = self.run(stage, x)
            x = torch.cat([heat, features], 1)
        return heat
