"""A guided SD1.5 step with a ControlNet, and a decode, at 512x512 on the CPU beside OpenVINO.

Needs `pip install openvino`, which is given diffusers' networks with random weights, at fixed
shapes and in the type that it picks for this processor.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import diffusers
import openvino
import torch
from torch import Tensor, nn

from benchmarks.pictures.pipelines import VAE
from diffusion.autoencoding import decode
from diffusion.conditioning import Condition, Conditioning, Control
from diffusion.runtime.engine import Engine
from diffusion.sampling.guidance import cfg_sides, guided
from diffusion.weights.checkpoints import load_checkpoint
from diffusion.weights.controlnets import load_controlnet
from diffusion.weights.files import WeightsFile


class ControlledStep(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.unet = diffusers.UNet2DConditionModel(cross_attention_dim=768)
        self.controlnet = diffusers.ControlNetModel.from_unet(self.unet)
        # Layers that start at zero could be folded away.
        for parameter in self.controlnet.parameters():
            if not parameter.any():
                nn.init.normal_(parameter, std=0.01)

    def forward(self, x: Tensor, timestep: Tensor, context: Tensor, hint: Tensor) -> Any:
        down, middle = self.controlnet(x, timestep, context, hint, return_dict=False)
        residuals = {
            "down_block_additional_residuals": down,
            "mid_block_additional_residual": middle,
        }
        return self.unet(x, timestep, context, **residuals, return_dict=False)[0]


def converted(network: nn.Module, *inputs: Tensor) -> Callable[[], object]:
    start = time.perf_counter()
    shapes = [list(tensor.shape) for tensor in inputs]
    model = openvino.convert_model(network.eval(), example_input=inputs, input=shapes)
    compiled = openvino.compile_model(model, "CPU")
    kind = compiled.get_property("INFERENCE_PRECISION_HINT")
    print(f"OpenVINO took {time.perf_counter() - start:.0f} s to convert, to {kind}.")
    return lambda: compiled([tensor.numpy() for tensor in inputs])


def compare(name: str, *runs: Callable[[], object]) -> None:
    def timed(run: Callable[[], object]) -> float:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    _, *rounds = ([timed(run) for run in runs] for _ in range(6))
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"{name}: Sfumato {ours:.2f} s, OpenVINO {theirs:.2f} s, {theirs / ours:.2f}x")


@torch.no_grad()
def main(checkpoint: Path, controlnet: Path) -> None:
    engine = Engine("cpu")
    model, _, vae = load_checkpoint(WeightsFile.at(checkpoint))
    x, contexts, hint = (
        torch.randn(1, 4, 64, 64),
        torch.randn(2, 77, 768),
        torch.rand(1, 512, 512, 3),
    )
    control = Control(load_controlnet(WeightsFile.at(controlnet)), hint)
    sides = [Conditioning((Condition(each, controls=(control,)),)) for each in contexts.split(1)]

    hints = hint.movedim(-1, 1).repeat(2, 1, 1, 1).contiguous()
    theirs = converted(ControlledStep(), x.repeat(2, 1, 1, 1), torch.ones(2), contexts, hints)
    with guided(engine, model, cfg_sides(*sides, 7), x.shape) as denoise:
        compare("Step", lambda: denoise(x, 3.0), theirs)
    theirs = converted(diffusers.AutoencoderKL(**VAE).decoder, x)
    compare("Decode", lambda: decode(engine, vae, x), theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("controlnet", type=Path)
    main(**vars(parser.parse_args()))
