"""UniControl (Qin et al., 2023): one ControlNet for many kinds of hint."""

from dataclasses import dataclass

from torch import Tensor, nn

from diffusion.networks.controlnet import ControlNetConfig, ControlNetwork, Task
from diffusion.networks.denoising import Prepared
from diffusion.runtime.layers import Conv, Linear

TASKS = (
    "hed",
    "canny",
    "seg",
    "depth",
    "normal",
    "openpose",
    "img",
    "hedsketch",
    "bbox",
    "outpainting",
    "grayscale",
    "blur",
    "inpainting",
)
"""In the order of their experts."""


@dataclass(frozen=True)
class UniControlConfig(ControlNetConfig):
    def build(self) -> "UniControl":  # type: ignore[override]
        return UniControl(self)


def _activated(*layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.SiLU())))


class _Gate(nn.ModuleList):
    """A convolution whose input the task scales. Version 1.1 adds one that it does not."""

    def __init__(self, in_width: int, width: int) -> None:
        super().__init__([Conv(in_width, width), Conv(in_width, width)])

    def forward(self, h: Tensor, scale: Tensor, task: Task) -> Tensor:
        scaled, plain = self
        result: Tensor = scaled(h * scale, plain(h) if task.version == "1.1" else None)
        return result


class UniControl(ControlNetwork):
    def __init__(self, config: UniControlConfig) -> None:
        super().__init__(config.unet)
        unet, (first, second, third, last) = config.unet, config.hint_widths
        self.widths = unet.skip_widths
        self.task_id_hypernet = _activated(
            Linear(unet.context_width, unet.time_width), Linear(unet.time_width, unet.time_width)
        )
        self.input_hint_block_list_moe = nn.ModuleList(
            _activated(
                Conv(config.hint_channels, first), Conv(first, first), Conv(first, second, stride=2)
            )
            for _ in TASKS
        )
        self.task_id_layernet_zeroconv_0 = Linear(unet.time_width, second)
        self.input_hint_block_zeroconv_0 = _Gate(second, second)
        self.input_hint_block_share = _activated(
            Conv(second, second),
            Conv(second, third, stride=2),
            Conv(third, third),
            Conv(third, last, stride=2),
        )
        self.task_id_layernet_zeroconv_1 = Linear(unet.time_width, last)
        self.input_hint_block_zeroconv_1 = _Gate(last, unet.widths[0])
        self.skip_scales = Linear(
            unet.time_width, {f"task_id_layernet.{n}": width for n, width in enumerate(self.widths)}
        )

    def prepare(
        self, hint: Tensor, context: Tensor, label: Tensor | None = None, task: Task | None = None
    ) -> Prepared:
        assert task is not None
        embedding = self.task_id_hypernet(task.embedding.to(context))
        h = self.input_hint_block_list_moe[task.number](hint)
        h = self.input_hint_block_zeroconv_0(h, self.task_id_layernet_zeroconv_0(embedding), task)
        h = self.input_hint_block_share(h)
        h = self.input_hint_block_zeroconv_1(h, self.task_id_layernet_zeroconv_1(embedding), task)
        scales = self.skip_scales(embedding).repeat(len(hint), 1)
        return self.encoder.prepare(context, label) | {"hint": h, "task": scales}

    def modulated(self, outputs: list[Tensor], prepared: Prepared) -> list[Tensor]:
        scales = prepared["task"][:, None, None, None].split(self.widths, dim=-1)
        skips = [
            (output.unflatten(0, (len(scale), -1)) * scale).flatten(0, 1)
            for output, scale in zip(outputs, scales, strict=False)
        ]
        return skips + outputs[len(skips) :]
