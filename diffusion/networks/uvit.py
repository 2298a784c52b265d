"""U-ViT (Bao et al., 2023): a transformer over patches, with long skips, and its ablations."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffusion.errors import DiffusionError
from diffusion.networks.denoising import DenoisingNetwork, Prepared, widen
from diffusion.runtime.layers import Attention, Conv, LayerNorm, Linear, sinusoids

Skip = Literal["concat", "add", "project_add", "add_project", "none"]
Time = Literal["token", "adaln"]
FinalConv = Literal["after", "before", "none"]
Patching = Literal["linear", "conv"]
Positions = Literal["learned", "sinusoid", "none"]


@dataclass(frozen=True)
class UViTConfig:
    """The defaults are those of the published CIFAR-10 model."""

    half_types: ClassVar[tuple[torch.dtype, ...]] = (torch.float16, torch.bfloat16)

    size: int = 32
    channels: int = 3
    patch: int = 2
    width: int = 512
    layers: int = 13
    heads: int = 8
    labels: int = 0
    null_label: bool = False
    """The last label stands for no class, which allows guidance."""
    context_width: int = 0
    context_tokens: int = 77
    time_mlp: bool = False
    skip: Skip = "concat"
    time: Time = "token"
    final_conv: FinalConv = "after"
    patching: Patching = "linear"
    positions: Positions = "learned"

    def __post_init__(self) -> None:
        rules = {
            "an odd number of layers": self.layers % 2 == 1,
            "a patch that divides the size": self.size % self.patch == 0,
            "a width that is a multiple of 4 and of the heads": not (
                self.width % self.heads or self.width % 4
            ),
            "labels or text, not both": not (self.labels and self.context_width),
            "a patch that is a power of 2, to be embedded by convolutions": (
                self.patching == "linear" or self.patch.bit_count() == 1
            ),
        }
        for rule, kept in rules.items():
            if not kept:
                raise DiffusionError(f"A U-ViT needs {rule}.")

    def build(self) -> "UViT":
        return UViT(self)


class Block(nn.Module):
    file_names: ClassVar = {
        "qkv": "attn.qkv",
        "proj": "attn.proj",
        "fc1": "mlp.fc1",
        "fc2": "mlp.fc2",
    }

    def __init__(self, config: UViTConfig, skip: Skip = "none") -> None:
        super().__init__()
        width, self.skip = config.width, skip
        if skip not in ("add", "none"):
            self.skip_linear = Linear(2 * width if skip == "concat" else width, width)
        norm = AdaptiveNorm if config.time == "adaln" else PlainNorm
        self.norm1 = norm(width)
        self.qkv = Linear(width, 3 * width, bias=False)
        self.attend = Attention(config.heads)
        self.proj = Linear(width, width)
        self.norm2 = norm(width)
        self.fc1 = Linear(width, 4 * width)
        self.fc2 = Linear(4 * width, width)

    def forward(self, x: Tensor, time: Tensor, skip: Tensor | None = None) -> Tensor:
        if skip is not None:
            x = self._joined(x, skip)
        attended = self.attend(*self.qkv(self.norm1(x, time)).chunk(3, dim=-1))
        x = self.proj(attended, residual=x)
        return self.fc2.forward(functional.gelu(self.fc1(self.norm2(x, time))), residual=x)

    def _joined(self, x: Tensor, skip: Tensor) -> Tensor:
        match self.skip:
            case "concat":
                return self.skip_linear.forward(torch.cat([x, skip], dim=-1))
            case "add":
                return x + skip
            case "project_add":
                return self.skip_linear.forward(skip, residual=x)
            case "add_project":
                return self.skip_linear.forward(x + skip)
            case "none":
                return x


class PlainNorm(LayerNorm):
    def forward(self, x: Tensor, time: Tensor | None = None) -> Tensor:
        return super().forward(x)


class AdaptiveNorm(nn.Module):
    """The scale is one plus a projection, so that an untrained block starts as a plain one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.modulation = Linear(width, 2 * width)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        scale, shift = self.modulation(time).chunk(2, dim=-1)
        return torch.addcmul(shift, functional.layer_norm(x, x.shape[-1:]), 1 + scale)


def _patch_embedding(config: UViTConfig) -> nn.Module:
    if config.patching == "linear":
        return Conv(config.channels, config.width, config.patch, stride=config.patch, padding=0)
    layers, width = nn.Sequential(), config.channels
    for stride in [2] * (config.patch.bit_length() - 1) or [1]:
        layers.extend([Conv(width, config.width, stride=stride), nn.GELU()])
        width = config.width
    return layers.append(Linear(width, width, pointwise=True))


class UViT(DenoisingNetwork):
    """A class is given as a context of one token: its one-hot vector."""

    file_names: ClassVar = {"patch_embed": "patch_embed.proj"}

    def __init__(self, config: UViTConfig) -> None:
        super().__init__()
        self.config = config
        width, side = config.width, config.size // config.patch
        self.patch_embed = _patch_embedding(config)
        self.time_embed: nn.Module = nn.Identity()
        if config.time_mlp:
            self.time_embed = nn.Sequential(
                Linear(width, 4 * width), nn.SiLU(), Linear(4 * width, width)
            )
        self.extras = int(config.time == "token")
        if config.labels:
            self.label_emb = nn.Embedding(config.labels, width)
            self.extras += 1
        if config.context_width:
            self.context_embed = Linear(config.context_width, width)
            self.extras += config.context_tokens
        if config.positions == "learned":
            self.pos_embed = nn.Parameter(torch.empty(1, self.extras + side**2, width))
            nn.init.normal_(self.pos_embed, std=0.02)
        half = range(config.layers // 2)
        self.in_blocks = nn.ModuleList(Block(config) for _ in half)
        self.mid_block = Block(config)
        self.out_blocks = nn.ModuleList(Block(config, config.skip) for _ in half)
        self.norm = LayerNorm(width)
        self.decoder_pred = Linear(width, config.patch**2 * config.channels)
        if config.final_conv != "none":
            channels = config.channels if config.final_conv == "after" else width
            self.final_layer = Conv(channels, channels)
            # A random filter all but erases some frequencies, which then take long to learn.
            nn.init.dirac_(self.final_layer.weight)
            nn.init.zeros_(self.final_layer.bias)
        for module in self.modules():
            if isinstance(module, Linear):
                nn.init.normal_(module.weight, std=0.02)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)

    def prepare(self, context: Tensor, label: Tensor | None = None) -> Prepared:
        config, found = self.config, tuple(context.shape[1:])
        if config.labels:
            if found != (1, config.labels):
                raise DiffusionError("This U-ViT takes a class. Condition it with ClassLabel.")
            return {"tokens": context @ self.label_emb.weight}
        if not config.context_width:
            return {"tokens": context[:, :1, :1]}  # Only its rows are counted.
        if found != (config.context_tokens, config.context_width):
            raise DiffusionError(
                f"This U-ViT takes {config.context_tokens} tokens of width {config.context_width}, "
                f"not {found[0]} of width {found[1]}. Shorten the prompt, or change the encoder."
            )
        return {"tokens": self.context_embed(context)}

    def forward(self, x: Tensor, timestep: Tensor, prepared: Prepared) -> Tensor:
        config, condition = self.config, prepared["tokens"]
        if x.shape[1:] != (config.size, config.size, config.channels):
            raise DiffusionError(
                f"This U-ViT takes {config.size}x{config.size} cells of {config.channels} "
                f"channels, not {x.shape[2]}x{x.shape[1]} of {x.shape[3]}. Start from UViTLatent."
            )
        rows, side = len(condition), config.size // config.patch
        time = widen(self.time_embed(sinusoids(timestep, config.width).to(x.dtype)), rows)[:, None]
        patches = self.patch_embed(x)
        if config.positions == "sinusoid":
            patches = patches + _grid_sinusoids(side, config.width, x.device).to(x.dtype)
        tokens = [condition] if config.labels else []
        tokens += [time] if config.time == "token" else []
        tokens += [condition] if config.context_width else []
        h = torch.cat([*tokens, widen(patches.flatten(1, 2), rows)], dim=1)
        if config.positions == "learned":
            h = h + self.pos_embed

        skips = []
        for block in self.in_blocks:
            skips.append(h := block(h, time))
        h = self.mid_block(h, time)
        for block in self.out_blocks:
            h = block(h, time, skips.pop())

        h = self.norm(h)[:, self.extras :].unflatten(1, (side, side)).contiguous()
        if config.final_conv == "before":
            h = self.final_layer(h)
        h = self.decoder_pred(h).unflatten(-1, (config.patch, -1)).transpose(2, 3)
        h = h.reshape(rows, *x.shape[1:])
        return self.final_layer.forward(h) if config.final_conv == "after" else h


def _grid_sinusoids(side: int, width: int, device: torch.device) -> Tensor:
    line = sinusoids(torch.arange(side, device=device), width // 2)
    return torch.cat([line[:, None].expand(-1, side, -1), line.expand(side, -1, -1)], dim=-1)
