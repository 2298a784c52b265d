"""The examples of families and control formats run, on tiny files of the names that they use."""

import json

import pytest
import torch
from PIL import Image

from diffusion.models import SD1, SD2, SDXL, SDXL_REFINER
from diffusion.weights.saving import merged_weights, prefixed
from sfumato import Runner
from sfumato.folders import BUNDLED
from tests import adapters, tiny

EXAMPLES = (
    "control_layers",
    "control_lora",
    "control_options",
    "controlnet_guess_mode",
    "inpainting_checkpoint",
    "ip_adapter",
    "lora_and_embedding",
    "model_patches",
    "sd2",
    "sdxl_refiner",
    "shortcuts",
    "t2i_adapter",
    "transfer_control",
    "unicontrol",
)
SMALLER = {"width": 64, "height": 64, "right": 32, "steps": 2, "end_at_step": 1, "start_at_step": 1}


def whole_checkpoint(path, net):
    control = prefixed("control_model.", merged_weights(net.recipe, torch.float16))
    tiny.rewrite(tiny.checkpoint(path), lambda tensors: tensors.update(control))


def as_control_lora(tensors):
    for key in [key for key in tensors if key.endswith("to_q.weight")]:
        layer, width = key.removesuffix("weight"), len(tensors.pop(key))
        tensors |= {f"{layer}up": torch.randn(width, 2), f"{layer}down": torch.randn(2, width) / 9}
    tensors["lora_controlnet"] = torch.empty(0)


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    base = tmp_path_factory.mktemp("base")
    models = base / "models"
    checkpoints, controls = models / "checkpoints", models / "controlnet"
    tiny.checkpoint(checkpoints / "v1-5-pruned-emaonly.safetensors")
    tiny.checkpoint(checkpoints / "my_fine_tune.safetensors", seed=1)
    tiny.checkpoint(checkpoints / "sd-v1-5-inpainting.ckpt", inpainting=True)
    tiny.checkpoint(checkpoints / "v2-1_768-ema-pruned.safetensors", SD2)
    tiny.checkpoint(checkpoints / "sd_xl_base_1.0.safetensors", SDXL)
    tiny.checkpoint(checkpoints / "sd_xl_refiner_1.0.safetensors", SDXL_REFINER)
    tiny.lora(models / "loras/my_lora.safetensors", SDXL)
    tiny.embedding(models / "embeddings/my_style.safetensors", SDXL)
    tiny.controlnet(controls / "control_v11p_sd15_canny.pth")
    control_lora = tiny.controlnet(controls / "control-lora-canny-rank256.safetensors", SDXL)
    tiny.rewrite(control_lora, as_control_lora)
    whole_checkpoint(controls / "control_sd15_canny.pth", tiny.control())
    whole_checkpoint(controls / "unicontrol_v1.1.st", adapters.unicontrol())
    adapters.write(controls / "t2iadapter_canny_sd15v2.pth", adapters.t2i_adapter().config)
    plus = adapters.ip_config(tiny.UNETS[SD1], plus=True)
    adapters.write(models / "ipadapter/ip-adapter-plus_sd15.safetensors", plus)
    vision = models / "clip_vision/CLIP-ViT-H-14-laion2B-s32B-b79K.safetensors"
    adapters.write(vision, adapters.VISION)
    (base / "input").mkdir()
    with Image.open(BUNDLED / "input/sfumato_house.png") as house:
        house.resize((64, 64)).save(base / "input/sfumato_house.png")
    with Runner(base_directory=base, device="cpu", precision="fp32") as runner:
        yield runner


@pytest.mark.filterwarnings("ignore:.*steered steps")
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(runner, name):
    workflow = json.loads((BUNDLED / f"{name}.json").read_bytes())
    for node in workflow["nodes"].values():
        node["inputs"] |= {key: SMALLER[key] for key in node["inputs"].keys() & SMALLER}
    files = runner.run(workflow).files
    assert files and all(file.stat().st_size > 1000 for file in files)
