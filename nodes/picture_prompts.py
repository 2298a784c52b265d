"""A picture as a prompt."""

from pathlib import Path
from typing import Annotated, Literal, cast

from torch import Tensor

from diffusion.control.picture_prompts import (
    ClipVision,
    Combining,
    IpAdapter,
    Reading,
    Scaling,
    picture_prompt,
    vision_input,
)
from diffusion.control.picture_weights import WeightType
from diffusion.models import Model, Window
from diffusion.networks.clip_vision import VisionConfig, VisionEncoder
from diffusion.networks.ip_adapter import IpAdapterConfig
from diffusion.sampling.addons import with_addon
from diffusion.weights import adapters
from diffusion.weights.files import WeightsFile
from diffusion.weights.unets import FAMILY_BY_TEXT_WIDTH
from graph import Fact, Facts, File, Port, Range, node

from .context import Context
from .ports import End, Image, Mask, Start

Adapter = Annotated[IpAdapter, Port("IPADAPTER")]


def _vision_facts(clip_name: Path) -> dict[str, Facts]:
    load_clip_vision(clip_name)  # Refuses a wrong file.
    return {}


def _adapter_facts(ipadapter_file: Path) -> dict[str, Facts]:
    config = cast(IpAdapterConfig, load_ip_adapter(ipadapter_file).recipe.config)
    family = FAMILY_BY_TEXT_WIDTH.get(config.context_width)
    return {"ipadapter": (Fact("family", family.name, ipadapter_file.name),)} if family else {}


@node("CLIPVisionLoader", facts=_vision_facts)
def load_clip_vision(clip_name: Annotated[Path, File("clip_vision")]) -> ClipVision:
    """Load CLIP's picture encoder, which an IP-Adapter sees through."""
    return adapters.load_clip_vision(WeightsFile.at(clip_name))


@node("CLIPVisionEncode")
def clip_vision_encode(
    context: Context,
    clip_vision: ClipVision,
    image: Image,
    crop: Annotated[Literal["center", "none"], "none squeezes in the whole picture."] = "center",
) -> Annotated[dict[str, Tensor], Port("CLIP_VISION_OUTPUT")]:
    """CLIP's `image_embeds` and `penultimate_hidden_states` of pictures, for a plugin to read."""
    side = cast(VisionConfig, clip_vision.recipe.config).side
    pixels = vision_input(image, side, crop == "center")
    pooled, patches = context.engine.run(clip_vision.recipe, VisionEncoder.forward, pixels)
    return {"image_embeds": pooled, "penultimate_hidden_states": patches}


@node("IPAdapterModelLoader", facts=_adapter_facts)
def load_ip_adapter(ipadapter_file: Annotated[Path, File("ipadapter")]) -> Adapter:
    """Load a base or plus IP-Adapter."""
    return adapters.load_ip_adapter(WeightsFile.at(ipadapter_file))


@node("ApplyIPAdapter")
def apply_ip_adapter(
    context: Context,
    model: Model,
    ipadapter: Adapter,
    image: Annotated[Image, "Only the central square is seen. A batch makes one prompt."],
    weight: Annotated[float, Range(-1, 5, 0.05), "Lower it to give the text more say."] = 1.0,
    start_at: Start = 0.0,
    end_at: End = 1.0,
    attn_mask: Annotated[Mask | None, "Where in the result the picture counts."] = None,
    clip_vision: Annotated[ClipVision | None, "IPAdapterUnifiedLoader brings its own."] = None,
    weight_type: Annotated[WeightType, "Which of the model's blocks see the picture."] = "linear",
    combine_embeds: Annotated[Combining, "How a batch becomes one prompt."] = "concat",
    embeds_scaling: Annotated[Scaling, "What the weight multiplies."] = "V only",
    image_negative: Annotated[Image | None, "A picture to move away from."] = None,
    black_negative: Annotated[bool, "Without one, a plus adapter moves away from black."] = False,
) -> Model:
    """Make a model follow a picture's subject and style, as it follows a prompt."""
    if weight == 0:
        return model
    if not (vision := clip_vision or ipadapter.vision):
        raise ValueError("The adapter needs a picture encoder. Link a CLIPVisionLoader to it.")
    window = Window(start_at, end_at)
    reading = Reading(weight_type, combine_embeds, embeds_scaling, image_negative, black_negative)
    prompt = picture_prompt(
        context.engine, model, ipadapter, vision, image, weight, window, attn_mask, reading
    )
    return with_addon(model, prompt)
