"""transformers' UPerNet (Xiao et al., 2018) on a ConvNeXt of any size."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from diffusion.annotators.networks.common import FullPrecision, imagenet_normalised
from diffusion.weights.files import Shapes
from diffusion.weights.parts import count

CLASSES = 150


@dataclass(frozen=True)
class UperNetConfig(FullPrecision):
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    head_width: int

    def build(self) -> "UperNet":
        return UperNet(self)


class UperNet(nn.Module):
    file_names: ClassVar = {"model": ""}

    def __init__(self, config: UperNetConfig) -> None:
        import transformers

        super().__init__()
        backbone = {
            "model_type": "convnext",
            "hidden_sizes": list(config.widths),
            "depths": list(config.depths),
            "out_indices": [1, 2, 3, 4],
        }
        head = {
            "hidden_size": config.head_width,
            "use_auxiliary_head": False,
            "num_labels": CLASSES,
        }
        self.model = transformers.UperNetForSemanticSegmentation(
            transformers.UperNetConfig.from_dict({"backbone_config": backbone, **head})
        )

    def forward(self, pixels: Tensor) -> Tensor:
        """Each pixel's class, or NaN where the network fails."""
        best, classes = self.model(imagenet_normalised(pixels)).logits.max(1, keepdim=True)
        labels: Tensor = classes + best * 0
        return labels


def read_config(shapes: Shapes) -> UperNetConfig:
    stages = [f"backbone.encoder.stages.{n}.layers" for n in range(4)]
    return UperNetConfig(
        widths=tuple(shapes[f"{stage}.0.dwconv.weight"][0] for stage in stages),
        depths=tuple(count(shapes, stage) for stage in stages),
        head_width=shapes["decode_head.classifier.weight"][1],
    )
