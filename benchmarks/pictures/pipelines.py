"""diffusers' own pipelines, each in a process of its own, with random weights at full size."""

import asyncio
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.pictures.cases import CFG, Case
from benchmarks.pictures.servers import hint_picture

SDXL_UNET = {
    "block_out_channels": (320, 640, 1280),
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
    "up_block_types": ("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
    "transformer_layers_per_block": (1, 2, 10),
    "attention_head_dim": (5, 10, 20),
    "cross_attention_dim": 2048,
    "use_linear_projection": True,
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 256,
    "projection_class_embeddings_input_dim": 2816,
}
VAE = {
    "block_out_channels": (128, 256, 512, 512),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "layers_per_block": 2,
    "force_upcast": False,
}


class Pipeline:
    def __init__(self, precision: str, compiled: bool) -> None:
        self.name = "diffusers, compiled" if compiled else "diffusers"
        self._seconds = partial(_seconds, precision=precision, compiled=compiled)
        self._process = ProcessPoolExecutor(1, get_context("spawn"))

    @staticmethod
    def supports(case: Case) -> bool:
        """It reads no files, so it has no cost of changing them to measure."""
        return not (case.changes_lora or case.changes_checkpoint)

    async def process_id(self) -> int:
        return await asyncio.wrap_future(self._process.submit(os.getpid))

    async def seconds(self, case: Case) -> float:
        return await asyncio.wrap_future(self._process.submit(self._seconds, case))

    async def unload(self) -> None:
        self._process.shutdown()


def _seconds(case: Case, precision: str, compiled: bool) -> float:
    """From the call until the picture is saved, at ComfyUI's level of compression."""
    import torch

    pipeline, encoders = _pipeline(case.sdxl, case.controls, precision, compiled)
    hints = [hint_picture()] * case.controls
    arguments: dict[str, Any] = {"image": hints if len(hints) > 1 else hints[0]} if hints else {}
    with TemporaryDirectory() as folder, torch.no_grad():
        start = time.perf_counter()
        tokens = torch.randint(49408, (2, 77), device=pipeline.device)
        contexts = [encoder(tokens).last_hidden_state for encoder in encoders]
        for side, context in zip(("", "negative_"), torch.cat(contexts, -1).chunk(2), strict=True):
            arguments[f"{side}prompt_embeds"] = context
            if case.sdxl:
                arguments[f"{side}pooled_prompt_embeds"] = context[:, 0, -1280:]
        pictures = pipeline(
            width=case.width,
            height=case.height,
            num_inference_steps=case.steps,
            num_images_per_prompt=case.batch,
            guidance_scale=CFG,
            **arguments,
        ).images
        for number, picture in enumerate(pictures):
            picture.save(Path(folder, f"{number}.png"), compress_level=4)
        return time.perf_counter() - start


@cache
def _pipeline(sdxl: bool, controls: int, precision: str, compiled: bool) -> tuple[Any, list[Any]]:
    """In the type that Sfumato picks for this machine, and channels-last."""
    import diffusers
    import torch
    from transformers import CLIPTextConfig, CLIPTextModel

    from diffusion.networks.unet import UNetConfig
    from diffusion.runtime.hardware import Hardware

    diffusers.logging.set_verbosity_error()
    hardware = Hardware.choose(precision=precision)
    torch.set_default_dtype(hardware.dtype(UNetConfig.half_types))
    with hardware.device:
        unet = diffusers.UNet2DConditionModel(**SDXL_UNET if sdxl else {"cross_attention_dim": 768})
        vae = diffusers.AutoencoderKL(**VAE)
        controlnets = [diffusers.ControlNetModel(cross_attention_dim=768) for _ in range(controls)]
        encoders = [
            CLIPTextModel(
                CLIPTextConfig(
                    hidden_size=width,
                    intermediate_size=4 * width,
                    num_hidden_layers=layers,
                    num_attention_heads=width // 64,
                )
            ).eval()
            for width, layers in [(768, 12), (1280, 32)][: 1 + sdxl]
        ]
    torch.set_default_dtype(torch.float32)
    for network in (unet, vae.decoder, *controlnets):
        network.eval().to(memory_format=torch.channels_last)
    if compiled:
        optimised = partial(torch.compile, mode="reduce-overhead", fullgraph=True)
        unet, vae.decoder, *controlnets = map(optimised, (unet, vae.decoder, *controlnets))

    scheduler = diffusers.EulerDiscreteScheduler(
        beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", steps_offset=1
    )
    parts = {"unet": unet, "vae": vae, "scheduler": scheduler, "tokenizer": None}
    parts["text_encoder"] = None
    if sdxl:
        kind = diffusers.StableDiffusionXLPipeline
        parts |= {"text_encoder_2": None, "tokenizer_2": None, "add_watermarker": False}
    else:
        kind = diffusers.StableDiffusionPipeline
        parts |= {"safety_checker": None, "feature_extractor": None}
    if controls:
        kind = diffusers.StableDiffusionControlNetPipeline
        parts["controlnet"] = controlnets if controls > 1 else controlnets[0]
    pipeline = kind(**parts)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline, encoders
