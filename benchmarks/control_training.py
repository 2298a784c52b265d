"""One ControlNet training step, beside the same step in diffusers.

    python -m benchmarks.control_training --device cuda

Both train a full-size SD1.5 ControlNet with random weights against a frozen UNet, from latents and
text that are already encoded, in bfloat16 with float32 master weights and fused AdamW. The peer is
the step of diffusers' `train_controlnet.py`.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor

from diffusion.networks.controlnet import ControlNetConfig
from diffusion.networks.unet import UNetConfig
from diffusion.runtime.memory import release
from diffusion.sampling.levels import NoiseLevels
from diffusion.training.networks import add_control
from diffusion.training.objectives import Denoising
from diffusion.training.plan import Plan
from diffusion.training.trainer import Batch, Trainer

Step = Callable[[], Tensor]


def sfumato_step(examples: Batch, widths: tuple[int, ...]) -> Step:
    device, config = examples["hint"].device, UNetConfig(widths=widths)
    with device:
        unet = config.build().requires_grad_(False)
        control = add_control(unet, ControlNetConfig(config), seed=0)
    objective = Denoising(unet, NoiseLevels(), control=control)
    trainer = Trainer(objective, Plan(), device, torch.bfloat16)
    generator = torch.Generator(device)
    return lambda: trainer.step([objective.draw(examples, generator)], 1e-5)


def diffusers_step(examples: Batch, widths: tuple[int, ...]) -> Step:
    from diffusers import ControlNetModel, DDPMScheduler, UNet2DConditionModel

    device, context = examples["hint"].device, examples["context"].bfloat16()
    with device:
        unet = UNet2DConditionModel(block_out_channels=widths, cross_attention_dim=768)
        control = ControlNetModel.from_unet(unet).train()
    unet.requires_grad_(False).bfloat16()
    scheduler = DDPMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear")
    optimizer = torch.optim.AdamW(control.parameters(), 1e-5, fused=True)
    mean, deviation = examples["posterior"].movedim(-1, 2).contiguous().unbind(1)
    hint = (examples["hint"].movedim(-1, 1) / 255).contiguous().bfloat16()

    def step() -> Tensor:
        latents, noise = mean + deviation * torch.randn_like(mean), torch.randn_like(mean)
        timesteps = torch.randint(1000, (len(mean),), device=device)
        noisy = scheduler.add_noise(latents, noise, timesteps).bfloat16()
        with torch.autocast(device.type, torch.bfloat16):
            skips, middle = control(noisy, timesteps, context, hint, return_dict=False)
        prediction = unet(
            noisy,
            timesteps,
            context,
            down_block_additional_residuals=[skip.bfloat16() for skip in skips],
            mid_block_additional_residual=middle.bfloat16(),
        ).sample
        loss = torch.nn.functional.mse_loss(prediction.float(), noise)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def median_seconds(step: Step, repeats: int) -> float:
    times = []
    for _ in range(3 + repeats):
        start = time.perf_counter()
        step().item()  # which waits for the update too
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--width", type=int, default=320, help="The UNet's. SD1.5 has 320.")
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    count, size, device = options.batch_size, options.size, options.device
    with device:
        examples = {
            "posterior": torch.rand(count, 2, size // 8, size // 8, 4),
            "context": torch.randn(count, 77, 768),
            "hint": torch.randint(256, (count, size, size, 3), dtype=torch.uint8),
        }
    widths = tuple(options.width * factor for factor in (1, 2, 4, 4))
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(f"{name}, torch {torch.__version__}, batch {count}, {size}x{size}")
    for label, build in (("Sfumato", sfumato_step), ("diffusers", diffusers_step)):
        seconds = median_seconds(build(examples, widths), options.repeats)
        print(f"{label:10} {1000 * seconds:7.1f} ms a step", flush=True)
        release(device)


if __name__ == "__main__":
    main()
