"""A UNet's family and sizes, from its shapes. The same goes for a ControlNet's copy of one."""

from diffusion.errors import ModelFileError
from diffusion.models import SD1, SD2, SDXL, SDXL_REFINER, Family
from diffusion.networks.unet import UNetConfig
from diffusion.weights.kinds import unsupported
from diffusion.weights.parts import Part, count
from diffusion.weights.traits import Traits

FAMILY_BY_TEXT_WIDTH = {768: SD1, 1024: SD2, 2048: SDXL, 1280: SDXL_REFINER}

_TEXT_WIDTHS = {family.name: width for width, family in FAMILY_BY_TEXT_WIDTH.items()}
_TEXT_WIDTH_BY_LABEL_WIDTH = {2816: 2048, 2560: 1280}
_LABEL = "label_emb.0.0.weight"


def describe_family(family: Family, text_width: int) -> str:
    """A name that tells a small model from the published ones of its family."""
    is_published = _TEXT_WIDTHS.get(family.name) == text_width
    return family.name if is_published else f"{family.name} with text {text_width} wide"


def read_family(part: Part, traits: Traits) -> Family:
    if traits.family and traits.latent_scale:
        return Family(traits.family, traits.latent_scale)
    family = FAMILY_BY_TEXT_WIDTH.get(_text_width(part))
    if family is None:
        raise ModelFileError(
            f"{part.name} reads text {_text_width(part)} wide, so it is of no supported family. "
            "Choose an SD1, SD2 or SDXL model."
        )
    if family in (SD1, SD2) and count(part.shapes, "label_emb"):
        raise unsupported(part.file, "an unCLIP model")
    return family


def read_unet_config(part: Part, family: Family, traits: Traits) -> UNetConfig:
    """Without a decoder in the file, the decoder's fields mean nothing."""
    shapes = part.shapes
    layers = [key for key in shapes if key.endswith(".attn1.to_q.weight")]

    def depth(block: str) -> int:
        return count(layers, f"{block}.1.transformer_blocks")

    widths: list[int] = []
    encoder: list[list[int]] = [[]]
    for number in range(1, count(shapes, "input_blocks")):
        block = f"input_blocks.{number}"
        if f"{block}.0.op.weight" in shapes:
            encoder.append([])
            continue
        if not encoder[-1]:
            widths.append(part.size(f"{block}.0.out_layers.3.weight", 0))
        encoder[-1].append(depth(block))
    period = len(encoder[0]) + 1
    if any(len(level) + 1 != period for level in encoder) or not widths:
        raise unsupported(part.file, "a UNet with missing or uneven blocks")
    if "middle_block.2.in_layers.0.weight" in shapes and not depth("middle_block"):
        raise unsupported(part.file, "a UNet with a middle block of an unknown kind")
    decoder = [depth(f"output_blocks.{number}") for number in range(period * len(widths))]

    in_channels = part.size("input_blocks.0.0.weight", 1)
    projection = next((key for key in shapes if key.endswith(".1.proj_in.weight")), None)
    default_heads = 8 if family.name == SD1.name else None
    return UNetConfig(
        in_channels=in_channels,
        out_channels=shapes.get("out.2.weight", (in_channels,))[0],
        widths=tuple(widths),
        encoder_depths=tuple(map(tuple, encoder)),
        middle_depth=depth("middle_block"),
        decoder_depths=tuple(
            tuple(decoder[start : start + period]) for start in range(0, len(decoder), period)
        ),
        context_width=_text_width(part),
        label_width=_label_width(part),
        heads=traits.heads if traits.head_width else default_heads,
        head_width=traits.head_width or UNetConfig.head_width,
        linear_projections=projection is not None and len(shapes[projection]) == 2,
        groups=traits.groups,
    )


def _label_width(part: Part) -> int:
    return part.size(_LABEL, 1) if _LABEL in part.shapes else 0


def _text_width(part: Part) -> int:
    key = next((key for key in part.shapes if key.endswith(".attn2.to_k.weight")), None)
    # SDXL's small ControlNets have no attention.
    return part.size(key, 1) if key else _TEXT_WIDTH_BY_LABEL_WIDTH.get(_label_width(part), 0)
