"""Depth Anything 1 and 2 (Yang et al., 2024): transformers' network on the authors' files."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from torch import Tensor, nn

from diffusion.annotators.networks.common import FullPrecision, imagenet_normalised
from diffusion.weights.files import Shapes
from diffusion.weights.parts import Entry, count, expected_shapes

PATCH = 14
HEAD_WIDTH = 64

# From transformers' names to the authors', in order.
RENAMES = (
    (r"^backbone\.embeddings\.patch_embeddings\.projection", "pretrained.patch_embed.proj"),
    (r"^backbone\.embeddings\.position_embeddings", "pretrained.pos_embed"),
    (r"^backbone\.embeddings", "pretrained"),
    (r"^backbone\.layernorm", "pretrained.norm"),
    (r"^backbone\.encoder\.layer", "pretrained.blocks"),
    (r"attention\.(output\.dense|o_proj)", "attn.proj"),
    (r"attention\.(attention\.)?([qkv])\w+", r"attn.\2"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
    (r"^neck\.reassemble_stage\.layers\.(\d)\.projection", r"depth_head.projects.\1"),
    (r"^neck\.reassemble_stage\.layers\.(\d)\.resize", r"depth_head.resize_layers.\1"),
    *((rf"^neck\.convs\.{n}", f"depth_head.scratch.layer{n + 1}_rn") for n in range(4)),
    *(
        (rf"^neck\.fusion_stage\.layers\.{n}", f"depth_head.scratch.refinenet{4 - n}")
        for n in range(4)
    ),
    (r"(refinenet\d)\.projection", r"\1.out_conv"),
    (r"residual_layer(\d)\.convolution", r"resConfUnit\1.conv"),
    (r"^head\.conv1", "depth_head.scratch.output_conv1"),
    (r"^head\.conv2", "depth_head.scratch.output_conv2.0"),
    (r"^head\.conv3", "depth_head.scratch.output_conv2.2"),
)


@dataclass(frozen=True)
class DepthAnythingConfig(FullPrecision):
    width: int
    taps: tuple[int, ...]
    """The layers that the head reads, counted from 1."""
    tap_widths: tuple[int, ...]
    features: int

    def build(self) -> "DepthAnything":
        return DepthAnything(self)


class DepthAnything(nn.Module):
    file_names: ClassVar = {"model": ""}

    def __init__(self, config: DepthAnythingConfig) -> None:
        import transformers

        super().__init__()
        backbone = {
            "model_type": "dinov2",
            "image_size": 518,
            "hidden_size": config.width,
            "num_hidden_layers": config.taps[-1],
            "num_attention_heads": config.width // HEAD_WIDTH,
            "out_indices": list(config.taps),
            "reshape_hidden_states": False,
        }
        self.model = transformers.DepthAnythingForDepthEstimation(
            transformers.DepthAnythingConfig(
                backbone_config=backbone,
                reassemble_hidden_size=config.width,
                neck_hidden_sizes=list(config.tap_widths),
                fusion_hidden_size=config.features,
            )
        )

    def forward(self, pixels: Tensor) -> Tensor:
        """Inverse depth, up to a scale and a shift. The sides must be multiples of `PATCH`."""
        nearness: Tensor = self.model(imagenet_normalised(pixels)).predicted_depth
        return nearness[:, None]


def first_version(shapes: Shapes) -> DepthAnythingConfig:
    depth = count(shapes, "pretrained.blocks")
    return DepthAnythingConfig(
        width=shapes["pretrained.cls_token"][-1],
        taps=tuple(range(depth - 3, depth + 1)),
        tap_widths=tuple(shapes[f"depth_head.projects.{n}.weight"][0] for n in range(4)),
        features=shapes["depth_head.scratch.layer1_rn.weight"][0],
    )


def second_version(shapes: Shapes) -> DepthAnythingConfig:
    """The same tensors as the first version's, but the head reads layers at all depths."""
    config = first_version(shapes)
    depth = config.taps[-1]
    evenly = tuple(depth * n // 4 for n in range(1, 5))
    return replace(config, taps=(5, 12, 18, 24) if depth == 24 else evenly)


def naming(shapes: Shapes) -> dict[str, Entry]:
    entries = {}
    for name, shape in expected_shapes(first_version(shapes)).items():
        key, view = name, None
        for pattern, replacement in RENAMES:
            key = re.sub(pattern, replacement, key)
        if packed := re.search(r"attn\.([qkv])\.", key):
            key = key.replace(packed[0], "attn.qkv.")
            view = partial(_third, "qkv".index(packed[1]))
        if key in shapes:
            entries[name] = Entry(key, shape, view)
    return entries


def _third(index: int, packed: Tensor) -> Tensor:
    return packed.chunk(3)[index]
