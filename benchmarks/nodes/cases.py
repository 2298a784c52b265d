"""A call of each node at each size. Inputs are found by their type, so a new node needs no row."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from diffusion.annotators.kinds import KINDS, settings_of
from graph import NodeDefinition
from graph.definition import Registry


class Size(NamedTuple):
    name: str
    width: int
    height: int
    batch: int
    times: int
    """Multiplies radii, words, steps and the like."""

    @property
    def pixels(self) -> int:
        return self.width * self.height * self.batch


USUAL = Size("usual", 1152, 864, 1, 1)
TENFOLD = Size("tenfold", 1152, 864, 10, 10)
PHOTOGRAPH = Size("50MP", 8160, 6120, 1, 1)
SIZES = (USUAL, TENFOLD, PHOTOGRAPH)
NETWORK_SIDE = 128
"""Of the pictures that a tiny network is given."""


class Call(NamedTuple):
    type: str
    inputs: Mapping[str, Any]
    """Values, or the calls that make them."""
    slot: int = 0


# Which node makes each type. For any other, the first that has such an output does.
MAKERS = {
    "*": "PrimitiveInt",
    "CLIP": "LoadCheckpoint",
    "CONDITIONING": "CLIPEncode",
    "CONTROL_NET": "ControlNetLoader",
    "FREE_CONTROL_BASIS": "FreeControlAnalysis",
    "IPADAPTER": "IPAdapterUnifiedLoader",
    "LATENT": "EmptyLatentImage",
    "MODEL": "LoadCheckpoint",
    "SIGMAS": "KarrasScheduler",
    "VAE": "LoadCheckpoint",
}

# Inputs whose choices do different work. Other annotators' networks are in benchmarks.annotators.
VARIED = {
    "Annotator": {
        "kind": [name for name, kind in KINDS.items() if "networks" not in settings_of(kind)]
        + ["hed", "fake_scribble"]
    },
    "GrowMask": {"tapered_corners": [True, False]},
    "ImageBlend": {"blend_mode": ["normal", "overlay", "soft_light"]},
    "ImageScale": {"upscale_method": ["nearest-exact", "bilinear", "area", "bicubic", "lanczos"]},
    "LatentUpscale": {"upscale_method": ["bilinear", "bislerp"]},
    "LoadImage": {"image": ["jpg", "png"]},
}

SIZED_OTHERWISE = (
    "DatasetImages",
    "FrechetDistance",
    "LoadImageFolder",
    "PixelDecode",
    "TutorialSample",
)


def cases(node: NodeDefinition, size: Size, registry: Registry) -> Iterator[tuple[str, Call]]:
    """By label. Raises `LookupError` if no input can be found for the node."""
    if size is PHOTOGRAPH and not _takes_photographs(node):
        return
    if _runs_network(node):
        size = size._replace(width=NETWORK_SIDE, height=NETWORK_SIDE)
    varied = VARIED.get(node.name, {})
    variants = [{name: choice} for name, choices in varied.items() for choice in choices]
    for variant in variants or [{}]:
        label = " ".join([node.name, *map(str, variant.values())])
        if node.name == "LoadImage":
            variant = {"image": picture_name("photograph", size, variant["image"])}
        yield label, _call(node, size, registry, variant)


def picture_name(subject: str, size: Size, ending: str) -> str:
    return f"{subject}_{size.width}x{size.height}.{ending}"


def _types(node: NodeDefinition) -> set[str]:
    required = (port for port in node.inputs.values() if port.required)
    return {port.type for port in (*required, *node.outputs)}


def _runs_network(node: NodeDefinition) -> bool:
    """Over a whole picture, whatever its size."""
    networks = {"FREE_CONTROL_BASIS", "GUIDER", "UPSCALE_MODEL", "VAE"}
    return bool(_types(node) & networks) or {"MODEL", "LATENT"} <= _types(node)


def _takes_photographs(node: NodeDefinition) -> bool:
    has_pixels = bool(_types(node) & {"IMAGE", "MASK", "LATENT"})
    return has_pixels and not (node.name in SIZED_OTHERWISE or _runs_network(node))


def _call(node: NodeDefinition, size: Size, registry: Registry, given: Mapping[str, Any]) -> Call:
    shared, particular = _settings(size)
    inputs = {name: value for name, value in shared.items() if name in node.inputs}
    inputs |= {**particular.get(node.name, {}), **given}
    for name, port in node.inputs.items():
        if name in inputs or not (port.required or name == "mask"):
            continue
        inputs[name] = "tiny.safetensors" if port.folder else _source(port.type, size, registry)
    return Call(node.name, inputs)


def _source(kind: str, size: Size, registry: Registry) -> Call:
    if kind in ("IMAGE", "MASK"):
        name = picture_name(*(("photograph", size, "jpg"), ("mask", size, "png"))[kind == "MASK"])
        picture = Call("LoadImage", {"image": name})
        if size.batch > 1:
            picture = Call("RepeatImageBatch", {"image": picture, "amount": size.batch})
        return picture if kind == "IMAGE" else Call("ImageToMask", {"image": picture})
    for node in [registry[MAKERS[kind]]] if kind in MAKERS else registry.values():
        outputs = [port.type for port in node.outputs]
        if kind in outputs or kind == "*":
            slot = outputs.index(kind) if kind in outputs else 0
            return _call(node, size, registry, {})._replace(slot=slot)
    raise LookupError(f"nothing makes {kind}")


def _settings(size: Size) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Values for any input of a name, and for particular nodes."""
    times, whole = size.times, {"width": size.width, "height": size.height}
    half = {"width": size.width // 2, "height": size.height // 2}
    margins = dict.fromkeys(("left", "top", "right", "bottom"), 16 * times)
    prompt = ", ".join(["a (red:1.2) house on a green hill, under a wide and stormy sky"] * times)
    training = {"steps": times, "batch_size": 2}
    uvit = Call("LoadUViT", {"unet_name": "uvit.safetensors"})
    unicontrol = Call("ControlNetLoader", {"control_net_name": "unicontrol.safetensors"})
    shared = {
        **dict.fromkeys(("text", "text_g", "text_l"), prompt),
        **dict.fromkeys(("blur_radius", "sharpen_radius"), 3 * times),
        **margins,
        "batch_size": size.batch,
        "expand": 8 * times,
        "feather": 8 * times,
        "amount": 2,
        "steps": 2,
    }
    return shared, {
        "AlignYourStepsScheduler": {"steps": 20 * times},
        "Annotator": {"boxes": "\n".join(["dog 10 20 600 700"] * 5 * times)},
        "BasicScheduler": {"steps": 20 * times},
        "BetaSamplingScheduler": {"steps": 20 * times},
        "CheckpointLoader": {"config_name": "tiny.yaml"},
        "ClassLabel": {"model": uvit},
        "CropMask": half,
        "DatasetImages": {"count": 10 * times},
        "EmptyImage": whole,
        "EmptyLatentImage": whole,
        "FrechetDistance": {
            "images": Call("EmptyImage", {"width": 224, "height": 224, "batch_size": 10 * times}),
            "reference": Call("EmptyImage", {"width": 224, "height": 224, "batch_size": 10}),
        },
        "FreeControlAnalysis": {**whole, "pictures": 2 * times, "components": 4},
        "FreeControlGuide": {"text": "a house"},
        "FreeControlSampler": {"batch_size": 1},
        "ImageCrop": half,
        "ImageRotate": {"rotation": "90 degrees"},
        "ImageScale": half,
        "LatentCrop": half,
        "LatentRotate": {"rotation": "90 degrees"},
        "LatentUpscale": {"width": size.width * 3 // 2, "height": size.height * 3 // 2},
        "LoadControlCheckpoint": {"control_net_name": "whole.safetensors"},
        "LoadImageFolder": {"folder": "circles/target", "limit": 10 * times},
        "LoadImageMask": {"image": picture_name("mask", size, "png"), "channel": "red"},
        "LoadTutorial": {"name": "tutorial.safetensors"},
        "LoadUViT": uvit.inputs,
        "IPAdapterModelLoader": {"ipadapter_file": "ip-adapter_sd15.safetensors"},
        "PixelDecode": {"samples": Call("UViTLatent", {"model": uvit, "batch_size": size.batch})},
        "SolidMask": whole,
        "Sweep": dict.fromkeys(("across", "down"), ",".join(map(str, range(10 * times)))),
        "TrainControlNet": training,
        "TrainingData": {"path": "circles"},
        "TrainTutorial": training,
        "TrainUNet": training,
        "TrainUViT": {**training, "size": 16, "width": 16, "layers": 3, "heads": 2},
        "TrainVAE": {**training, "width": 8},
        "UniControlTask": {"control_net": unicontrol},
        "UViTLatent": {"model": uvit},
    }
