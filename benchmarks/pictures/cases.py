"""The rows of the table, and each as a workflow in ComfyUI's API format."""

from dataclasses import dataclass, replace
from typing import Any

HINT = "benchmark_hint.png"
CFG = 7.0


@dataclass(frozen=True)
class Files:
    """Names within the model folders."""

    sd15: str
    other_checkpoint: str
    sdxl: str
    controlnets: tuple[str, str]
    lora: str


@dataclass(frozen=True)
class Case:
    width: int = 512
    height: int = 512
    steps: int = 20
    batch: int = 1
    controls: int = 0
    sdxl: bool = False
    changes_lora: bool = False
    changes_checkpoint: bool = False
    turn: int = 0
    """Changes the seed, the prompts and the LoRA's strength, so that no cache has the answer."""

    @property
    def prompts(self) -> tuple[str, str]:
        return f"a stone house on a hill, take {self.turn}", f"blurry, text, take {self.turn}"

    def at(self, turn: int) -> "Case":
        return replace(self, turn=turn)


CASES = {
    "sd15-control-512": Case(controls=1),
    "sd15-512": Case(),
    "sd15-256": Case(256, 256),
    "sd15-600x424": Case(600, 424),
    "sd15-1024": Case(1024, 1024),
    "sd15-batch-4": Case(batch=4),
    "sd15-two-controls": Case(controls=2),
    "sd15-lora-change": Case(changes_lora=True),
    "checkpoint-change": Case(changes_checkpoint=True),
    "sdxl-1024": Case(1024, 1024, steps=30, sdxl=True),
}


def workflow(case: Case, files: Files) -> dict[str, Any]:
    nodes: dict[str, Any] = {}

    def add(class_type: str, **inputs: Any) -> list[list[Any]]:
        node_id = str(len(nodes))
        nodes[node_id] = {"class_type": class_type, "inputs": inputs}
        return [[node_id, output] for output in range(3)]

    checkpoint = files.sdxl if case.sdxl else files.sd15
    if case.changes_checkpoint and case.turn % 2:
        checkpoint = files.other_checkpoint
    model, clip, vae = add("CheckpointLoaderSimple", ckpt_name=checkpoint)
    if case.changes_lora:
        strength = 0.8 - case.turn / 1000
        strengths = {"strength_model": strength, "strength_clip": strength}
        model, clip, _ = add(
            "LoraLoader", model=model, clip=clip, lora_name=files.lora, **strengths
        )
    positive, negative = (add("CLIPTextEncode", text=text, clip=clip)[0] for text in case.prompts)
    for name in files.controlnets[: case.controls]:
        positive, negative, _ = add(
            "ControlNetApplyAdvanced",
            positive=positive,
            negative=negative,
            control_net=add("ControlNetLoader", control_net_name=name)[0],
            image=add("LoadImage", image=HINT)[0],
            strength=1 / case.controls,
            start_percent=0.0,
            end_percent=1.0,
        )
    empty = add("EmptyLatentImage", width=case.width, height=case.height, batch_size=case.batch)
    sampled = add(
        "KSampler",
        model=model,
        positive=positive,
        negative=negative,
        latent_image=empty[0],
        seed=case.turn,
        steps=case.steps,
        cfg=CFG,
        sampler_name="euler",
        scheduler="normal",
        denoise=1.0,
    )
    decoded = add("VAEDecode", samples=sampled[0], vae=vae)
    add("SaveImage", images=decoded[0], filename_prefix="benchmark")
    return nodes
