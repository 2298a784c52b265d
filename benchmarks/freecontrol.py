"""What a guided FreeControl step costs on SD1.5's network, beside the original's five rows.

python -m benchmarks.freecontrol [--device cuda] [--precision fp32] [--size 512]
"""

import argparse
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from math import prod

import torch
from torch import Tensor

from diffusion.conditioning import Condition, Conditioning
from diffusion.control.freecontrol.basis import Components, FreeControlBasis
from diffusion.control.freecontrol.energy import Factors, energy, stretched, token_attention
from diffusion.control.freecontrol.gradient import Captured
from diffusion.control.freecontrol.guide import FreeControlGuide, noised
from diffusion.control.freecontrol.probe import probing, taps_of
from diffusion.control.freecontrol.steering import Settings, steering
from diffusion.latent import CELL, Latent
from diffusion.models import SD1, Model
from diffusion.networks.unet import UNet, UNetConfig
from diffusion.recipe import Recipe
from diffusion.runtime.engine import Engine
from diffusion.runtime.streams import CudaStreams
from diffusion.sampling.guidance import cfg_sides, guided
from diffusion.sampling.levels import NoiseLevels
from diffusion.weights.files import LazyTensors
from diffusion.weights.parts import expected_shapes


@dataclass(frozen=True)
class RandomWeights:
    """SD1.5's shapes, drawn on the device. They cost what real weights cost."""

    device: torch.device
    name: str = "random SD1.5"

    def open(self) -> Mapping[str, Tensor]:
        shapes = expected_shapes(UNetConfig())

        def draw(key: str) -> Tensor:
            shape = shapes[key]
            noise = torch.rand(shape, device=self.device) - 0.5
            if len(shape) > 1:
                return noise * (12 / prod(shape[1:])) ** 0.5
            return 0.1 * noise + key.endswith("weight")

        return LazyTensors(shapes, draw)


def seconds(engine: Engine, step: Callable[[], object], repeats: int) -> float:
    """The median after a warm-up. A CPU counts CPU time, which a busy machine disturbs less."""
    on_gpu = engine.device.type == "cuda"
    clock, burst = (time.perf_counter, 4) if on_gpu else (time.process_time, 1)
    times = []
    for _ in range(1 + repeats):
        start = clock()
        for _ in range(burst):
            step()
        if on_gpu:
            torch.cuda.synchronize()
        times.append((clock() - start) / burst)
    return statistics.median(times[1:])


def five_rows(
    engine: Engine, model: Model, network: UNet, components: Components
) -> Callable[[Tensor], tuple[Tensor, ...]]:
    """The original's step: one pass of five rows, all differentiated.

    Unlike the original it has fused attention and prepared text, which only favours it.
    """
    context = engine.upload(torch.randn(5, 77, 768), engine.dtype(model.recipe))
    prepared, tokens = engine.call(network.prepare, context), engine.upload(torch.eye(77)[2])
    blocks, timestep = taps_of(model).blocks, engine.upload(torch.full((5,), 801.0))

    def step(rows: Tensor) -> tuple[Tensor, ...]:
        with torch.enable_grad():
            rows = rows.detach().requires_grad_()
            noise, layers = network.inspect(rows.to(context.dtype), timestep, prepared, taps=blocks)
            keys, queries, text = (torch.stack([at[n] for at in layers]).float() for n in range(3))
            attention = token_attention(queries[:, 4:], text[:, 4:], layers[0].heads, tokens)
            mask = (stretched(attention, 1) > 0.3).float()
            others = keys[:, 4:].detach(), keys[:, 1:2].detach()
            total = energy(keys[:, :1], *others, mask, components, Factors())
            return noise[2:4].lerp(noise[:2], 7.5), *torch.autograd.grad(total, rows)

    return step


def time_steps(device: str, precision: str, size: int, repeats: int) -> None:
    engine = Engine(device, precision)
    model = Model(Recipe(UNetConfig(), RandomWeights(engine.device)), SD1, NoiseLevels())
    positive, negative = (Conditioning((Condition(torch.randn(1, 77, 768)),)) for _ in range(2))
    x = torch.randn(1, 4, size // CELL, size // CELL)
    means, axes = torch.zeros(3, 1280), torch.randn(3, 64, 1280) / 1280**0.5
    basis = FreeControlBasis(
        means.expand(120, -1, -1), axes.expand(120, -1, -1, -1), 200, "", SD1.name
    )
    guide = FreeControlGuide(noised(model, Latent(x), 1), positive.conditions[0], "a dog")

    with (
        steering(engine, model, basis, guide, positive, Settings("dog")) as job,
        guided(engine, model, cfg_sides(positive, negative, 7.5), x.shape) as denoise,
    ):
        steps = job.sampler.solve(denoise, engine.upload(x * job.sigmas[0]), job.sigmas, None)
        ours = seconds(engine, lambda: next(steps), repeats)
    print(f"{size}x{size} on {engine.device} in {engine.precision}; Sfumato: {ours * 1e3:.1f} ms")

    with probing(engine, model) as probe:
        components = Components(engine.upload(means), engine.upload(axes))
        schemes = {"five rows": five_rows(engine, model, probe.network, components)}
        if isinstance(engine.streams, CudaStreams):
            schemes["five rows as a CUDA graph"] = Captured(schemes["five rows"], engine.streams)
        rows = engine.upload(torch.randn(5, *x.shape[2:], 4))
        for name, scheme in schemes.items():
            theirs = seconds(engine, partial(engine.call, scheme, rows), repeats)
            print(f"{name}: {theirs * 1e3:.1f} ms; Sfumato costs {ours / theirs:.2f} of that")
    engine.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    time_steps(options.device, options.precision, options.size, options.repeats)


if __name__ == "__main__":
    main()
