"""transformers' CLIP picture encoder."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from diffusion.networks.clip import ClipConfig


@dataclass(frozen=True)
class VisionConfig:
    """The defaults are those of OpenCLIP's ViT-H/14."""

    half_types: ClassVar[tuple[torch.dtype, ...]] = ClipConfig.half_types

    width: int = 1280
    layers: int = 32
    heads: int = 16
    hidden_width: int = 5120
    quick_gelu: bool = False
    pooled_width: int = 1024
    patch: int = 14
    side: int = 224

    def build(self) -> "VisionEncoder":
        return VisionEncoder(self)


class VisionEncoder(nn.Module):
    file_names: ClassVar = {"model": ""}

    def __init__(self, config: VisionConfig) -> None:
        import transformers

        super().__init__()
        self.model = transformers.CLIPVisionModelWithProjection(
            transformers.CLIPVisionConfig(
                hidden_size=config.width,
                num_hidden_layers=config.layers,
                num_attention_heads=config.heads,
                intermediate_size=config.hidden_width,
                hidden_act="quick_gelu" if config.quick_gelu else "gelu",
                projection_dim=config.pooled_width,
                patch_size=config.patch,
                image_size=config.side,
            )
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The pooled output and the last layer's input, for normalised pixels, channels first."""
        # No file holds this buffer, so loading leaves it on the meta device.
        embeddings = self.model.vision_model.embeddings
        embeddings.position_ids = torch.arange(embeddings.num_positions, device=pixels.device)[None]
        outputs = self.model(pixels, output_hidden_states=True)
        return outputs.image_embeds, outputs.hidden_states[-2]
